"""What the transports on serial lines share. All clients on a line are one session to the device."""

from abc import abstractmethod
from typing import ClassVar

from hil.errors import BenchError
from hil.transports.base import Delivery, Endpoint, Medium, Observer
from hil.transports.channel_transport import ChannelTransport
from hil.transports.serial.line import Line
from hil.wire.framing import Flaw, LineSplitter, Piece, Splitter


class LineTransport(ChannelTransport[Piece]):
    """The base of the transports on serial lines."""

    medium: ClassVar[Medium] = "serial"
    schemes = ()
    terminator: ClassVar[bytes] = b"\n"
    # Sent in place of a terminator inside a payload. JSON allows it exactly where it allows that.
    stand_in: ClassVar[bytes] = b"\t"
    splitter: ClassVar[type[Splitter]] = LineSplitter

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        assert isinstance(endpoint.line, Line), f"{self.name} needs a serial line"
        self.line = endpoint.line
        if self.line.splitter is None or (self.line.mid_message and not self.line.users):
            self.line.read(0)
            self.line.splitter = self.splitter()
            self._flush()
        self.poll(0)  # what came before is not for this session
        self.line.users.append(self)

    @abstractmethod
    def judge_framing(self, flaw: Flaw | None) -> None:
        """Called for each message, and for whatever else is on the line."""

    def frame(self, payload: bytes) -> bytes:
        return payload + self.terminator

    def send(self, payload: bytes) -> Delivery:
        payload = payload.replace(self.terminator, self.stand_in)
        if not payload.strip():
            blank = Delivery()
            self.observer.sending(payload, blank)
            blank.finished, blank.turned_down = True, f"{self.name} cannot carry an empty message"
            return blank
        if self.line.mid_message:
            self.write(self.terminator)
        return super().send(payload)

    def announce(self, payload: bytes, *, usual: bool = False) -> Delivery:
        delivery = super().announce(payload, usual=usual)
        self.line.echoes.append(payload.strip())
        return delivery

    def write(self, data: bytes) -> None:
        self._take_turn()
        self.line.write(data)
        self.line.mid_message = not data.endswith(self.terminator)

    def _leaves_traces(self) -> bool:
        return self.line.mid_message or super()._leaves_traces()

    def _read(self, timeout: float) -> list[Piece]:
        assert self.line.splitter is not None
        pieces = self.line.splitter.feed(self.line.read(timeout))
        return [piece for piece in pieces if not self._is_echo(piece)]

    def _is_echo(self, piece: Piece) -> bool:
        if piece.message and piece.flaw is Flaw.SHARED:  # we send such lines too
            return any(piece.message in sent for sent in self.line.echoes)
        return piece.message in self.line.echoes

    def _judge(self, arrival: Piece) -> None:
        self.judge_framing(arrival.flaw)

    def _write_off_record(self, payload: bytes) -> bool:
        self.line.echoes.append(payload)
        try:
            self.write((self.terminator if self.line.mid_message else b"") + self.frame(payload))
        except BenchError:  # the port is gone, which the next message reports
            return False
        return True
