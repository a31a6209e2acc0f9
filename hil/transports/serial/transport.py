"""What the transports on serial lines share. All clients on a line are one session to the device."""

import time
from abc import abstractmethod
from typing import ClassVar

from hil.errors import BenchError
from hil.transports.base import Delivery, Endpoint, Medium, Observer
from hil.transports.duplex import ByteStreamTransport, off_record_id, reply_ids
from hil.wire import jsonrpc
from hil.wire.framing import Flaw, LineSplitter, Piece, Splitter

_FLUSH_S = 2.0


class LineTransport(ByteStreamTransport):
    """The base of the transports on serial lines."""

    medium: ClassVar[Medium] = "serial"
    schemes = ()
    terminator: ClassVar[bytes] = b"\n"
    # Sent in place of a terminator inside a payload. JSON allows it exactly where it allows that.
    stand_in: ClassVar[bytes] = b"\t"
    splitter: ClassVar[type[Splitter]] = LineSplitter

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        assert endpoint.line is not None, f"{self.name} needs a serial line"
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
        if self in self.line.users:
            self.line.users.remove(self)
            self.line.users.append(self)
        self.line.write(data)
        self.line.mid_message = not data.endswith(self.terminator)

    def poll(self, timeout: float) -> None:
        for piece in self._read(timeout):
            self._route(piece)

    def close(self) -> None:
        if self not in self.line.users:
            return
        if self.line.mid_message or self.pairing.pending():
            self._flush()
        self.line.users.remove(self)
        self.line.abandoned += [request_id for request_id, _ in self.pairing.awaited]

    def _read(self, timeout: float) -> list[Piece]:
        assert self.line.splitter is not None
        pieces = self.line.splitter.feed(self.line.read(timeout))
        return [piece for piece in pieces if not self._is_echo(piece)]

    def _is_echo(self, piece: Piece) -> bool:
        if piece.message and piece.flaw is Flaw.SHARED:  # we send such lines too
            return any(piece.message in sent for sent in self.line.echoes)
        return piece.message in self.line.echoes

    def _route(self, piece: Piece) -> None:
        """A reply goes to the session that asked, and all else to the one that spoke last."""
        users = self.line.users
        ids = reply_ids(jsonrpc.decode(piece.message).value)[:1] if piece.message else []
        asker = next((user for user in reversed(users) if ids and user.pairing.awaits(ids[0])), None)
        if asker is None and ids and ids[0] in self.line.abandoned:
            self.line.abandoned.remove(ids[0])
        elif users:
            receiver = asker or users[-1]
            if piece.message is not None:
                receiver.deliver(piece.message)
            receiver.judge_framing(piece.flaw)

    def _flush(self) -> None:
        """A round trip off the record, so that the next session gets no answers to this one."""
        marker = off_record_id()
        ping = jsonrpc.encode(jsonrpc.request(marker, self.endpoint.idle_method))
        self.line.abandoned.append(marker)
        self.line.echoes.append(ping)
        try:
            self.write((self.terminator if self.line.mid_message else b"") + self.frame(ping))
        except BenchError:  # the port is gone, which the next message reports
            return
        others = [user for user in self.line.users if user is not self]
        deadline = time.monotonic() + min(self.endpoint.timeout, _FLUSH_S)
        while marker in self.line.abandoned and (remaining := deadline - time.monotonic()) > 0:
            for piece in self._read(remaining):
                ids = reply_ids(jsonrpc.decode(piece.message or b"").value)
                if marker in ids or any(user.pairing.awaits(each) for user in others for each in ids):
                    self._route(piece)
                else:
                    self.pairing.answered(ids)
