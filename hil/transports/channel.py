"""A link that the device owns for a whole boot: a serial line, or a connection that it dialled."""

from collections import deque
from typing import Any

from hil.wire.jsonrpc import Json


class Channel:
    """What outlives the sessions that take turns on a link. To the device they are all one client."""

    def __init__(self) -> None:
        self.airtime = 0.0  # the seconds that all bytes so far need, where the link is slow
        self.users: list[Any] = []  # the open transports; the one that spoke last is last
        self.abandoned: deque[object] = deque(maxlen=256)  # ids whose replies nobody waits for any more
        self.greeting: Json | None = None  # the latest successful reply to initialize
