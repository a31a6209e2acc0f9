"""The serial console: bytes in, clean and bounded lines out."""

import contextlib
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from hil.errors import DeviceError
from hil.text import SECRETS, sanitize

MAX_LINES = 10_000
MAX_LINE_CHARS = 2_000
MAX_RAW_LINE_BYTES = 128 * 1024
MAX_LOG_BYTES = 32 * 1024 * 1024
FLOOD_BYTES_A_SECOND = 100_000
_FLOOD_CHECK_BYTES = 32 * 1024
_TAIL = 200  # a panic can start at the end of a long line, so the end is kept too

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\ufffe\uffff]")


def decode_line(data: bytes) -> str:
    """One line of untrusted output, without colour or control codes."""
    return _CONTROL.sub("", data.decode(errors="replace")).rstrip()


def shorten(text: str) -> str:
    if len(text) <= MAX_LINE_CHARS:
        return text
    return f"{text[: MAX_LINE_CHARS - _TAIL - 7]} [...] {text[-_TAIL:]}"


class ConsoleFeed:
    """The bench's side of the console. One thread feeds it; any thread may read."""

    def __init__(self, log_dir: Path | None = None) -> None:
        self.changed = threading.Condition()
        self.count = 0
        self.ended = False  # the program that wrote it has exited, and has not been started again
        self.cursor = 0  # where Console.expect goes on from
        self._lines: deque[str] = deque(maxlen=MAX_LINES)
        self._partial = b""
        self._bytes = self._bytes_at_flood_check = 0
        self._watchers: list[Callable[[int, str], None]] = []
        self._subscribers: list[Callable[[bytes], None]] = []
        self.taps: list[Callable[[bytes], None]] = []
        self._log: BinaryIO | None = None
        if log_dir is not None:
            log_dir.mkdir(parents=True, exist_ok=True)
            self._log = (log_dir / "console.log").open("ab")

    def mask(self, text: str) -> str:
        return shorten(SECRETS.mask(text))

    def watch(self, watcher: Callable[[int, str], None]) -> None:
        """Call `watcher(number, line)` for each line, unmasked, with `changed` held."""
        self._watchers.append(watcher)

    def subscribe(self, subscriber: Callable[[bytes], None]) -> Callable[[], None]:
        """Hand each raw line to `subscriber` on the reader's thread. Returns the way to stop."""
        with self.changed:
            self._subscribers.append(subscriber)

        def unsubscribe() -> None:
            with self.changed:
                self._subscribers.remove(subscriber)

        return unsubscribe

    def feed(self, data: bytes) -> None:
        self._bytes += len(data)
        with self.changed:
            for tap in self.taps:
                tap(data)
        *complete, partial = (self._partial + data).split(b"\n")
        if len(partial) > MAX_RAW_LINE_BYTES:
            partial = partial[: MAX_RAW_LINE_BYTES // 2] + partial[-MAX_RAW_LINE_BYTES // 2 :]
        self._partial = partial
        if complete:
            self._add_lines(complete, self._subscribers)

    def end_line(self) -> None:
        """The stream has ended, perhaps in the middle of a line."""
        if self._partial:
            self.feed(b"\n")

    def add_line(self, raw: bytes) -> None:
        """A line from beside the stream, such as from stderr. Subscribers do not get it."""
        self._add_lines([raw], [])

    def _add_lines(self, lines: list[bytes], subscribers: list[Callable[[bytes], None]]) -> None:
        with self.changed:
            for raw in lines:
                self._add(raw)
                for subscriber in subscribers:
                    subscriber(raw.removesuffix(b"\r"))
            if self._log:
                self._log.flush()
            self.changed.notify_all()

    def _add(self, raw: bytes) -> None:
        text = decode_line(raw)
        shown = self.mask(text)
        self._lines.append(shown)
        self.count += 1
        if self._log:
            self._log.write(shown.encode() + b"\n")
            if self._log.tell() > MAX_LOG_BYTES:
                self._log.write(b"[the log has reached its size limit]\n")
                self.close()
        for watcher in self._watchers:
            watcher(self.count - 1, text)

    def lines(self, since: int) -> list[str]:
        with self.changed:
            return list(islice(reversed(self._lines), max(self.count - since, 0)))[::-1]

    def tail(self, since: int, length: int = 8) -> str:
        """The last lines since a mark, as a paragraph to end a message with."""
        lines = [sanitize(line[:200]) for line in self.lines(since) if line][-length:]
        return "\n  ".join(["\nThe console ends with:", *lines]) if lines else ""

    def floods(self) -> bool:
        """Call it while the firmware has nothing to do. It takes a second, if the console does not rest."""
        if self._bytes - self._bytes_at_flood_check < _FLOOD_CHECK_BYTES:
            return False
        start = self._bytes
        for _ in range(10):
            self._bytes_at_flood_check = self._bytes
            time.sleep(0.1)
            if self._bytes == self._bytes_at_flood_check:
                return False
        return self._bytes - start > FLOOD_BYTES_A_SECOND

    def close(self) -> None:
        with self.changed:
            if self._log:
                self._log.close()
                self._log = None


class Console:
    """What the board prints, as whole lines, and a way to type to it."""

    def __init__(self, feed: ConsoleFeed, send: Callable[[bytes], None]) -> None:
        self._feed = feed
        self._send = send

    def has_ended(self) -> bool:
        return self._feed.ended

    def mark(self) -> int:
        """The present position, to pass as `since`."""
        return self._feed.count

    def lines(self, since: int = 0) -> list[str]:
        """The lines printed after a mark."""
        return self._feed.lines(since)

    def expect(
        self, pattern: str | re.Pattern[str], *, since: int | None = None, timeout: float = 10.0
    ) -> re.Match[str]:
        """Wait for a line that contains a regular expression: after `since`, else after the last match."""
        feed, regex = self._feed, re.compile(pattern)
        start = position = feed.cursor if since is None else since
        deadline = time.monotonic() + timeout
        while True:
            with feed.changed:
                if feed.count <= position:
                    feed.changed.wait(deadline - time.monotonic())
                lines, position = feed.lines(position), max(position, feed.count)
            for after, line in enumerate(lines, position - len(lines) + 1):
                if match := regex.search(line):
                    feed.cursor = after
                    return match
            if time.monotonic() >= deadline:
                problem = f"No console line matched {regex.pattern!r} within {timeout:g} s."
                raise DeviceError(problem + feed.tail(start))

    def subscribe(self, subscriber: Callable[[bytes], None]) -> Callable[[], None]:
        """Hand each raw line to `subscriber` on the reader's thread. Returns the way to stop."""
        return self._feed.subscribe(subscriber)

    @contextlib.contextmanager
    def tap(self, receive: Callable[[bytes], None]) -> Iterator[None]:
        """Hand the bytes to `receive` as they are read, unmasked and on the reader's thread."""
        self._feed.taps.append(receive)
        try:
            yield
        finally:
            with self._feed.changed:
                self._feed.taps.remove(receive)

    def write(self, data: bytes | str) -> None:
        """Send exactly this to the board; no newline is added."""
        self._send(data.encode() if isinstance(data, str) else data)
