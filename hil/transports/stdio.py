"""One message a line, on the board's console."""

from hil.transports.serial.transport import LineTransport
from hil.wire.framing import Flaw

_EXIT_POLL_S = 0.1
_RULES = {"stdio.one-line": (Flaw.SPREAD, Flaw.ENDLESS), "stdio.only-messages": (Flaw.SHARED,)}


class Stdio(LineTransport):
    """The transport `stdio`."""

    name = "stdio"
    medium = "console"

    def poll(self, timeout: float) -> None:
        ended = self.line.has_ended()  # asked first, so that a reply just before the end is still read
        super().poll(min(timeout, _EXIT_POLL_S))
        for _, delivery in self.pairing.awaited if ended else ():
            delivery.finished, delivery.failure = True, "the command ended"

    def judge_framing(self, flaw: Flaw | None) -> None:
        if flaw is Flaw.NOISE:
            return  # the console is stderr too, where a server may log
        for rule, breaking in _RULES.items():
            problem = flaw.value if flaw in breaking else None
            self.observer.judge(rule, problem or "", problem)

    def _write_off_record(self, payload: bytes) -> bool:
        return not self.line.has_ended() and super()._write_off_record(payload)
