"""Server-sent events, parsed the way the HTML standard tells a client to."""

import re
from dataclasses import dataclass

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BOM = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Event:
    """One block of fields. `data` is None if it had no data field; a client then dispatches nothing."""

    data: bytes | None = None
    type: str = "message"
    id: bytes | None = None
    retry_ms: int | None = None


class EventParser:
    """Turns the bytes of a stream into events."""

    def __init__(self) -> None:
        self.comments = 0
        self.first_comment = b""
        self.pending_bytes = 0  # of the block that no blank line has ended yet
        self._line = bytearray()
        self._fields: list[tuple[bytes, bytes]] = []
        self._first_line = True
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        skip = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *ended, rest = _LINE_END.split(chunk[1:] if skip else chunk)
        events = []
        for piece in ended:
            self._extend(piece)
            if event := self._end_line():
                events.append(event)
        self._extend(rest)
        return events

    def _extend(self, piece: bytes) -> None:
        self._line += piece
        self.pending_bytes += len(piece)

    def _end_line(self) -> Event | None:
        line = bytes(self._line).removeprefix(_BOM if self._first_line else b"")
        self._line.clear()
        self._first_line = False
        if not line:
            return self._end_block()
        if line.startswith(b":"):
            self.comments += 1
            self.first_comment = self.first_comment or bytes(line[1:81]).strip()
            self.pending_bytes -= len(line)
        else:
            name, _, value = line.partition(b":")
            self._fields.append((name, value.removeprefix(b" ")))
        return None

    def _end_block(self) -> Event | None:
        fields, self._fields, self.pending_bytes = self._fields, [], 0
        if not fields:
            return None
        data = [value for name, value in fields if name == b"data"]
        last = dict(fields)
        event_id, retry = last.get(b"id"), last.get(b"retry", b"")
        return Event(
            data=b"\n".join(data) if data else None,
            type=last.get(b"event", b"").decode(errors="replace") or "message",
            id=None if event_id is None or b"\0" in event_id else event_id,
            retry_ms=int(retry[:12]) if retry.isdigit() else None,
        )
