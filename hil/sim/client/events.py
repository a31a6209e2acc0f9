"""Reading a stream of server-sent events."""

import re
from collections.abc import Iterator

_LINE_END = re.compile(rb"\r\n|\n|\r")


class EventReader:
    """Splits a byte stream into events."""

    def __init__(self) -> None:
        self.last_id: str | None = None
        self.retry_ms = 0
        self._rest = b""
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each message event that this chunk completes."""
        text = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        *lines, self._rest = _LINE_END.split(self._rest + text)
        for line in lines:
            field, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if field == b"data":
                self._data.append(value)
            elif field == b"event":
                self._name = value
            elif field == b"id":
                self.last_id = value.decode(errors="replace")
            elif field == b"retry" and value.isdigit():
                self.retry_ms = int(value)
            elif not line:
                data, name, self._data, self._name = b"\n".join(self._data), self._name, [], b""
                if data and name in (b"", b"message"):
                    yield data
