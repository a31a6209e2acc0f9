"""What a device was sent lately, and when its console spoke: the material for tracing a late crash."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from hil.bench import Board
from hil.bench.console.console import MAX_LINES
from hil.wire.jsonrpc import decode, dig

_MAX_REQUESTS = 10_000


@dataclass(frozen=True)
class Sender:
    """The test that sent a request."""

    case: str = ""
    rerun: str = ""
    is_packaged: bool = False  # and not one of the user's own


@dataclass(frozen=True)
class SentRequest:
    """Any payload, with when and how it went."""

    at: float
    payload: bytes
    transport: str
    revision: str
    sender: Sender


class RequestLog:
    """The latest requests to one device."""

    def __init__(self, board: Board | None) -> None:
        self.sender = Sender()
        self.searches = 0
        self.culprits: set[bytes] = set()  # the payloads that searches have found, without their ids
        self.prompt_crashes: set[str] = set()  # those that follow their request at once
        self.first_calls: dict[str, float] = {}  # when each tool was first called
        self._board = board
        self._requests: deque[SentRequest] = deque(maxlen=_MAX_REQUESTS)
        self._line_times: deque[float] = deque(maxlen=MAX_LINES)
        self._is_paused = False
        if board is not None:
            board.console.subscribe(lambda _: self._line_times.append(time.monotonic()))

    def add(self, payload: bytes, transport: str, revision: str) -> None:
        if self._board is not None:
            self._board.expect_echo(payload)
        if tool := tool_of(payload):
            self.first_calls.setdefault(tool, time.monotonic())
        if not self._is_paused:
            self._requests.append(SentRequest(time.monotonic(), payload, transport, revision, self.sender))

    def between(self, start: float, end: float) -> list[SentRequest]:
        return [request for request in self._requests if start <= request.at <= end]

    def console_time(self, text: str, since: int) -> float:
        """When the first line with this text came after a console mark. If none did, the present."""
        if self._board is None:
            return time.monotonic()
        with self._board.feed.changed:
            lines = list(
                zip(self._board.console.lines(since)[::-1], reversed(self._line_times), strict=False)
            )
        return next((at for line, at in reversed(lines) if text in line), time.monotonic())

    @contextlib.contextmanager
    def searching(self) -> Iterator[None]:
        """What a search sends is not kept, and what came before it is too old to matter afterwards."""
        self.searches += 1
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False
            self._requests.clear()


def tool_of(payload: bytes) -> str | None:
    """The tool that it calls, if it is one readable call."""
    name = dig(decode(payload).value, "params", "name") if b'"tools/call"' in payload else None
    return name if isinstance(name, str) else None
