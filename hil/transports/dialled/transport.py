"""A session on a connection that the device dialled. It never hangs up: the next dial may take a minute."""

import time
from typing import ClassVar

from hil.transports.base import Endpoint, Medium, Observer
from hil.transports.channel_transport import ChannelTransport
from hil.transports.dialled.channel import DialledChannel
from hil.wire.xiaozhi import Unwrapped


class DialledTransport(ChannelTransport[Unwrapped]):
    """One bare message in each WebSocket text message. The session ends with the link that it began on."""

    name = "websocket"
    medium: ClassVar[Medium] = "dialled"
    schemes = ()
    checks_ota: ClassVar[bool] = False  # the device first asks, at each boot, where to dial
    uses_mqtt: ClassVar[bool] = False

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        assert isinstance(self.channel, DialledChannel)
        self.ended: str | None = None
        self._link = self.channel.await_link()
        if self._link and self._link.ended is None:
            self.poll(0)  # what came before is not for this session
        self.channel.users.append(self)

    def frame(self, payload: bytes) -> bytes:
        return payload

    def write(self, data: bytes) -> None:
        """`data` is one whole message."""
        self._take_turn()
        if self._link and self._link.ended is None:
            self._link.send(data)
        else:
            self.poll(0)

    def poll(self, timeout: float) -> None:
        reason = self._link.ended if self._link else "the device has not dialled again"
        if self.ended:
            time.sleep(min(timeout, 0.05))
        super().poll(timeout)
        if reason:  # as of before the read, so that its last words were taken
            self._end(reason)

    def _unwrap(self, data: bytes) -> Unwrapped:
        return Unwrapped(data)

    def _read(self, timeout: float) -> list[Unwrapped]:
        return [self._unwrap(data) for data in self._link.read(timeout)] if self._link else []

    def _judge(self, arrival: Unwrapped) -> None:
        pass

    def _write_off_record(self, payload: bytes) -> bool:
        if self._link is None or self._link.ended:
            return False
        self._link.send(self.frame(payload))
        return True

    def _end(self, reason: str) -> None:
        if self.ended is None:
            self.ended = reason
            self.observer.note("received", f"({reason})")
            self.observer.request_health_check()
            for provocation in self.pairing.provocations():
                provocation.turned_down, self.spent = reason, True
        for delivery in self.pairing.pending():
            delivery.finished, delivery.failure = True, None if delivery.turned_down else reason
