"""HTTP sessions: their ids, their streams and their expiry."""

import asyncio
import itertools
import re
import secrets
import time

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import NOV_2025
from hil.sim.http.messages import Refusal
from hil.sim.http.streams import Stream

KEPT_STREAMS = 4
STREAM_BYTES = 96
SWEEP_SECONDS = 0.25


class HttpSession:
    """Also the channel for the session's messages that belong to no request."""

    def __init__(self, sessions: "Sessions", session_id: str, subject: str | None) -> None:
        self.id = session_id
        self.subject = subject
        self.last_used = time.monotonic()
        self.streams: list[Stream] = []
        self.session = sessions.engine.open(self)
        self._sessions = sessions
        self._numbers = itertools.count(1)

    def send(self, message: Json) -> None:
        for stream in self._sessions.streams_for(self):
            stream.add(self._sessions.engine.encode(message))

    def expect_delay(self) -> None:
        pass

    def new_stream(self, *, standalone: bool) -> Stream:
        for kind in (True, False):
            spent = [
                s for s in self.streams if s.standalone == kind and not s.connected and (kind or s.finished)
            ]
            for old in spent[:-KEPT_STREAMS]:
                self.streams.remove(old)
        self.streams.append(stream := Stream(next(self._numbers), standalone=standalone))
        if self.session.revision >= NOV_2025:  # Clients of older revisions choke on an event with no data.
            stream.add(b"")
        return stream


class Sessions:
    """The table of HTTP sessions."""

    def __init__(self, engine: Engine, ttl: float) -> None:
        self.engine = engine
        self.ttl = ttl
        self.limit = 64
        self.by_id: dict[str, HttpSession] = {}

    def new_id(self) -> str:
        return secrets.token_hex(16)

    def create(self, subject: str | None) -> HttpSession:
        if len(self.by_id) >= self.limit:
            raise Refusal(503, f"All {self.limit} sessions are in use", {"Retry-After": "1"})
        created = HttpSession(self, self.new_id(), subject)
        self.by_id[created.id] = created
        return created

    def find(self, session_id: str | None, subject: str | None) -> HttpSession:
        if session_id is None:
            raise Refusal(400, "The MCP-Session-Id header is missing")
        found = self.by_id.get(session_id)
        if found is None or found.subject != subject:
            raise Refusal(404, "There is no such session")
        found.last_used = time.monotonic()
        return found

    def end(self, ended: HttpSession) -> None:
        if self.by_id.pop(ended.id, None):
            self.engine.close(ended.session)
        for stream in ended.streams:
            stream.finish()

    def streams_for(self, owner: HttpSession) -> list[Stream]:
        """Where a message that belongs to no request goes: the newest GET stream, a connected one first."""
        standalone = [stream for stream in owner.streams if stream.standalone]
        return sorted(standalone, key=lambda stream: stream.connected)[-1:]

    def resume_point(self, owner: HttpSession, event_id: str) -> tuple[Stream, int] | None:
        if parts := re.fullmatch(r"([0-9]+)-([0-9]+)", event_id):
            for stream in owner.streams:
                if stream.number == int(parts[1]) and self.can_replay(stream, int(parts[2])):
                    return stream, int(parts[2])
        return None

    def can_replay(self, stream: Stream, position: int) -> bool:
        """Whether every event after it is still there."""
        return stream.last_position - len(stream.events) <= position <= stream.last_position

    def bytes_held(self) -> int:
        streams = (stream for each in self.by_id.values() for stream in each.streams)
        return sum(STREAM_BYTES + stream.bytes_held() for stream in streams)

    async def expire_forever(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            now = time.monotonic()
            for each in list(self.by_id.values()):
                if each.session.in_flight or any(stream.connected for stream in each.streams):
                    each.last_used = now
                elif now - each.last_used > self.ttl:
                    self.end(each)
