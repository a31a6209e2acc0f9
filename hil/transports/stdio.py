"""One message a line, on the board's console."""

from hil.transports.serial.transport import LineTransport
from hil.wire.framing import Flaw

_RULES = {"stdio.one-line": (Flaw.SPREAD, Flaw.ENDLESS), "stdio.only-messages": (Flaw.SHARED,)}


class Stdio(LineTransport):
    """The transport `stdio`."""

    name = "stdio"
    medium = "console"

    def judge_framing(self, flaw: Flaw | None) -> None:
        if flaw is Flaw.NOISE:
            return  # the console is stderr too, where a server may log
        for rule, breaking in _RULES.items():
            problem = flaw.value if flaw in breaking else None
            self.observer.judge(rule, problem or "", problem)
