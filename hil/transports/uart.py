"""One message a line, on a serial port of its own."""

from hil.transports.serial.transport import LineTransport
from hil.wire.framing import Flaw


class Uart(LineTransport):
    """The transport `uart`."""

    name = "uart"

    def judge_framing(self, flaw: Flaw | None) -> None:
        self.observer.judge("serial.uart-framing", flaw.value if flaw else "", flaw.value if flaw else None)
