"""Where the values are in JSON text. In bytes, since fuzz input may be more than a parser takes."""

import re
from dataclasses import dataclass

MAX_DEPTH = 10  # anything deeper counts as part of its parent

Path = tuple[str | int, ...]

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{},:]|[^\s\[\]{},:"]+', re.DOTALL)
_KINDS = {b'"': "string", b"[": "array", b"{": "object", b"t": "boolean", b"f": "boolean", b"n": "null"}


@dataclass
class Span:
    """The byte range of one JSON value."""

    path: Path
    member_start: int  # of its key, if it has one
    start: int
    end: int

    def text(self, payload: bytes) -> bytes:
        return payload[self.start : self.end]

    def replaced(self, payload: bytes, value: bytes) -> bytes:
        return payload[: self.start] + value + payload[self.end :]

    def removed(self, payload: bytes) -> bytes:
        before, after = payload[: self.member_start], payload[self.end :]
        return before + after[1:] if after.startswith(b",") else before.removesuffix(b",") + after

    def doubled(self, payload: bytes, times: int = 2) -> bytes:
        member = payload[self.member_start : self.end]
        return payload[: self.end] + (b"," + member) * (times - 1) + payload[self.end :]


def kind_of(value: bytes) -> str:
    return _KINDS.get(value[:1], "number")


def spans(payload: bytes) -> list[Span]:
    """Parents come before their members. Empty unless the payload is one value whose brackets all close."""
    found: list[Span] = []
    parents: list[Span] = []
    steps: list[str | int | None] = []  # for each parent, the key or index of its next member
    key_start = hidden = 0
    for token in _TOKEN.finditer(payload):
        text = token[0]
        opens, closes = text in (b"[", b"{"), text in (b"]", b"}")
        if hidden:
            hidden += opens - closes
            found[-1].end = token.end()
        elif found and not parents:
            return []
        elif closes and parents:
            parents.pop().end = token.end()
            steps.pop()
        elif text in (b",", b":"):
            continue
        elif parents and steps[-1] is None:
            steps[-1], key_start = text[1:-1].decode("latin-1"), token.start()
        else:
            span = Span((), token.start(), token.start(), token.end())
            if parents and (step := steps[-1]) is not None:
                span.path = (*parents[-1].path, step)
                span.member_start = span.start if isinstance(step, int) else key_start
                steps[-1] = step + 1 if isinstance(step, int) else None
            found.append(span)
            if opens and len(parents) == MAX_DEPTH:
                hidden = 1
            elif opens:
                parents.append(span)
                steps.append(0 if text == b"[" else None)
    return [] if parents or hidden else found


def span_at(payload: bytes, *path: str | int) -> Span | None:
    return next((span for span in spans(payload) if span.path == path), None)


def nesting(payload: bytes) -> int:
    depth = deepest = 0
    for token in _TOKEN.findall(payload):
        depth += (token in (b"[", b"{")) - (token in (b"]", b"}"))
        deepest = max(deepest, depth)
    return deepest
