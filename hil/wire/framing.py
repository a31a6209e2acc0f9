"""Finding messages in the bytes of a serial line, which may carry log output too."""

import json
import re
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from hil.wire.jsonrpc import MAX_MESSAGE_BYTES

_COLOUR = re.compile(rb"^(?:\x1b\[[0-9;]*m)+")
_OPENS_JSON = re.compile(rb"(?:\[\s*)?\{")
_RPC_MEMBER = re.compile(rb'"(?:method|result|error)"\s*:')
_MISTAKEN_LINE_END = re.compile(rb"^(?:\\[rn])+")  # spelled out, as in a raw string
_BLOCK_STARTS = (b"{", b"[", b"[{")
_DECODER = json.JSONDecoder(strict=False)


class Flaw(Enum):
    """What is wrong with the framing of a message."""

    NOISE = "A line holds no message."
    SHARED = "A message shares its line with other text."
    SPREAD = "A message is spread over several lines."
    UNTERMINATED = "A message is not followed by a NUL byte."
    ENDLESS = "A message passed the tester's size limit without ending."


@dataclass(frozen=True)
class Piece:
    """A message, a flaw in the framing, or a message that was read despite one."""

    message: bytes | None
    flaw: Flaw | None = None


class Splitter(Protocol):
    """Cuts a byte stream into messages."""

    def feed(self, chunk: bytes) -> list[Piece]: ...


class LineSplitter:
    """A message starts its line. JSON further along is part of a log line, such as an echoed request."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._block = bytearray()  # an indented message that has not ended yet

    def feed(self, chunk: bytes) -> list[Piece]:
        *ended, rest = chunk.split(b"\n")
        pieces = []
        for end in ended:
            line, self._partial = bytes(self._partial + end), bytearray()
            pieces += self._take(_COLOUR.sub(b"", line).rstrip())
        self._partial += rest
        if len(self._partial) + len(self._block) > MAX_MESSAGE_BYTES:
            self._partial, self._block = bytearray(), bytearray()
            pieces.append(Piece(None, Flaw.ENDLESS))
        return pieces

    def _take(self, line: bytes) -> list[Piece]:
        if self._block and line[:1] in b' \t"}]':
            self._block += b"\n" + line
            if line.strip() not in (b"}", b"]", b"}]") or _json_end(block := bytes(self._block)) is None:
                return []
            self._block.clear()
            return [Piece(block, Flaw.SPREAD) if _is_message(block) else Piece(None, Flaw.NOISE)]
        self._block.clear()
        if line in _BLOCK_STARTS:
            self._block += line
            return []
        if line and not _is_message(line.lstrip()):
            return [Piece(None, Flaw.NOISE)]
        messages, rest = _leading_messages(line)
        while messages and (after := _MISTAKEN_LINE_END.sub(b"", rest)).startswith(b"{") and after != rest:
            later, rest = _leading_messages(after)
            messages += later
        if not messages:
            return [Piece(line)] if line else []
        flaw = Flaw.SHARED if rest or len(messages) > 1 else None
        return [Piece(message, flaw) for message in messages]


class NulSplitter:
    """Each message ends with NUL. One that lacks it is passed on as soon as its JSON is complete."""

    def __init__(self) -> None:
        self._pending = b""
        self._nul_is_due = False

    def feed(self, chunk: bytes) -> list[Piece]:
        *ended, rest = chunk.split(b"\0")
        pieces = []
        for end in ended:
            pieces += self._extend(end)
            if self._pending.strip():
                pieces.append(Piece(self._pending))
            self._pending, self._nul_is_due = b"", False
        pieces += self._extend(rest)
        if len(self._pending) > MAX_MESSAGE_BYTES:
            self._pending = b""
            pieces.append(Piece(None, Flaw.ENDLESS))
        return pieces

    def _extend(self, data: bytes) -> list[Piece]:
        self._pending += data
        messages: list[bytes] = []
        if b"}" in data or b"]" in data:
            messages, self._pending = _leading_messages(self._pending)
        pieces = []
        for message in (*messages, None):
            if self._nul_is_due and (message or self._pending.strip()):
                pieces.append(Piece(None, Flaw.UNTERMINATED))
                self._nul_is_due = False
            if message:
                pieces.append(Piece(message))
                self._nul_is_due = True
        return pieces


def _is_message(text: bytes) -> bool:
    """Loosely, so that a malformed message is judged as one, while other JSON output is left alone."""
    if text.replace(b" ", b"") == b"[]":
        return True
    looks_like_rpc = b'"jsonrpc"' in text or (b'"id"' in text and _RPC_MEMBER.search(text))
    return bool(_OPENS_JSON.match(text) and looks_like_rpc)


def _leading_messages(data: bytes) -> tuple[list[bytes], bytes]:
    """The JSON objects and arrays with which `data` begins, and what follows them."""
    messages = []
    while (data := data.lstrip()).startswith((b"{", b"[")) and (end := _json_end(data)):
        messages.append(data[:end])
        data = data[end:]
    return messages, data


def _json_end(data: bytes) -> int | None:
    try:
        return _DECODER.raw_decode(data.decode("latin-1"))[1]  # one character for each byte
    except (ValueError, RecursionError):
        return None
