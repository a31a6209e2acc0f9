"""JSON ended by NUL, to an SDIO slave behind a bridge on a serial port."""

from hil.transports.serial.transport import LineTransport
from hil.wire.framing import Flaw, NulSplitter


class Sdio(LineTransport):
    """The transport `sdio`."""

    name = "sdio"
    terminator = b"\0"
    stand_in = b"\1"
    splitter = NulSplitter

    def judge_framing(self, flaw: Flaw | None) -> None:
        self.observer.judge("serial.sdio-framing", flaw.value if flaw else "", flaw.value if flaw else None)
