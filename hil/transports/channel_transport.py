"""Sessions that take turns on a channel: whose a message is, and leaving nothing for the next."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, Protocol, Self, TypeVar

from hil.transports.base import Endpoint, Observer
from hil.transports.duplex import ByteStreamTransport, off_record_id, reply_ids
from hil.wire import jsonrpc

_FLUSH_S = 2.0


class Arrival(Protocol):
    """Something that came on a channel. It may hold no message."""

    @property
    def message(self) -> bytes | None: ...


A = TypeVar("A", bound=Arrival)


class ChannelTransport(ByteStreamTransport, Generic[A]):
    """One session's turn on a channel. Closing it leaves the channel open."""

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        assert endpoint.line is not None, f"{self.name} needs a channel"
        self.channel = endpoint.line

    @abstractmethod
    def _read(self, timeout: float) -> Sequence[A]:
        """All that has come. Waits only if there is nothing."""

    @abstractmethod
    def _judge(self, arrival: A) -> None:
        """Applies the rules of the framing."""

    @abstractmethod
    def _write_off_record(self, payload: bytes) -> bool:
        """False if the channel is down."""

    def poll(self, timeout: float) -> None:
        for arrival in self._read(timeout):
            self._route(arrival)

    def close(self) -> None:
        if self not in self.channel.users:
            return
        if self._leaves_traces():
            self._flush()
        self.channel.users.remove(self)
        self.channel.abandoned += [request_id for request_id, _ in self.pairing.awaited]

    def _leaves_traces(self) -> bool:
        return bool(self.pairing.pending())

    def _take_turn(self) -> None:
        if self in self.channel.users:
            self.channel.users.remove(self)
            self.channel.users.append(self)

    def _route(self, arrival: A) -> None:
        """A reply goes to the session that asked, and all else to the one that spoke last."""
        users: list[Self] = self.channel.users
        ids = reply_ids(jsonrpc.decode(arrival.message).value)[:1] if arrival.message else []
        asker = next((user for user in reversed(users) if ids and user.pairing.awaits(ids[0])), None)
        if asker is None and ids and ids[0] in self.channel.abandoned:
            self.channel.abandoned.remove(ids[0])
        elif users:
            receiver = asker or users[-1]
            if arrival.message is not None:
                receiver.deliver(arrival.message)
            receiver._judge(arrival)

    def _flush(self) -> None:
        """A round trip off the record, so that the next session gets no answers to this one."""
        marker = off_record_id()
        self.channel.abandoned.append(marker)
        if not self._write_off_record(jsonrpc.encode(jsonrpc.request(marker, self.endpoint.idle_method))):
            return
        others = [user for user in self.channel.users if user is not self]
        deadline = time.monotonic() + min(self.endpoint.timeout, _FLUSH_S)
        while marker in self.channel.abandoned and (remaining := deadline - time.monotonic()) > 0:
            for arrival in self._read(remaining):
                ids = reply_ids(jsonrpc.decode(arrival.message or b"").value)
                if marker in ids or any(user.pairing.awaits(each) for user in others for each in ids):
                    self._route(arrival)
                else:
                    self.pairing.answered(ids)
