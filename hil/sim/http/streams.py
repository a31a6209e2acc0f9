"""SSE streams. A stream outlives the connections that read it, so it can be resumed."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass

REPLAY_BYTES = 4096
MAX_UNREAD_EVENTS = 1024


@dataclass
class Event:
    """One server-sent event."""

    data: bytes | None = None
    id: str | None = None
    name: str | None = None
    comment: str | None = None

    def encode(self) -> bytes:
        fields = {"": self.comment, "event": self.name, "id": self.id}
        lines = [f"{name}: {value}".encode() for name, value in fields.items() if value is not None]
        if self.data is not None:
            lines += [b"data: " + line for line in self.data.split(b"\n")]
        return b"\n".join(lines) + b"\n\n"


class Stream:
    """The events of one stream, kept for resuming."""

    def __init__(self, number: int | None, *, standalone: bool) -> None:
        self.number = number
        """None if it cannot be resumed, and its events have no ids."""
        self.standalone = standalone
        """Opened by GET, not in reply to a POST."""
        self.finished = False
        self.events: deque[tuple[int, Event]] = deque(maxlen=MAX_UNREAD_EVENTS)
        self.last_position = 0
        self._reader: asyncio.Event | None = None

    @property
    def connected(self) -> bool:
        return self._reader is not None

    def add(self, data: bytes) -> None:
        """Queue a message, or with no data a priming event."""
        self.last_position += 1
        event_id = None if self.number is None else f"{self.number}-{self.last_position}"
        event = Event(data, event_id, "message" if data else None)
        self.events.append((self.last_position, event))
        self._wake()

    def finish(self) -> None:
        self.finished = True
        self._wake()

    def bytes_held(self) -> int:
        return sum(len(event.data or b"") for _, event in self.events)

    async def read(self, after: int, heartbeat: float) -> AsyncGenerator[Event, None]:
        """Yield the events past position `after`. A newer reader ends this one."""
        self._wake()
        reader = self._reader = asyncio.Event()
        try:
            while self._reader is reader:
                reader.clear()
                if unread := next((entry for entry in self.events if entry[0] > after), None):
                    after, event = unread
                    yield event
                    self._forget_old(after)
                elif self.finished:
                    return
                elif not await _set_within(reader, heartbeat):
                    yield Event(comment="heartbeat")
        finally:
            if self._reader is reader:
                self._reader = None

    def _forget_old(self, sent: int) -> None:
        while self.bytes_held() > REPLAY_BYTES and self.events[0][0] <= sent:
            self.events.popleft()

    def _wake(self) -> None:
        if self._reader:
            self._reader.set()


async def _set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False
