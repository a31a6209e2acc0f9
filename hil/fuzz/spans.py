"""Where the values are in JSON text. In bytes, since fuzz input may be more than a parser takes."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

MAX_DEPTH = 10  # anything deeper counts as part of its parent

Path = tuple[str | int, ...]

_SHORT_BYTES = 1000
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])|[^\s\[\]{},:"]+', re.DOTALL)
_OPENS, _CLOSES = 1, 2  # its groups
_KINDS = {b'"': "string", b"[": "array", b"{": "object", b"t": "boolean", b"f": "boolean", b"n": "null"}


@dataclass(slots=True)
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


def spans(payload: bytes) -> Sequence[Span]:
    """Parents come before their members. Empty unless the payload is one value whose brackets all close."""
    return (_of_short if len(payload) <= _SHORT_BYTES else _of_long)(payload)


def _scan(payload: bytes) -> Sequence[Span]:
    found: list[Span] = []
    parents: list[Span] = []
    steps: list[str | int | None] = []  # for each parent, the key or index of its next member
    key_start = hidden = 0
    for token in _TOKEN.finditer(payload):
        bracket, (start, end) = token.lastindex, token.span()
        if hidden:
            hidden += (bracket == _OPENS) - (bracket == _CLOSES)
            found[-1].end = end
        elif found and not parents:
            return ()
        elif bracket == _CLOSES and parents:
            parents.pop().end = end
            steps.pop()
        elif parents and steps[-1] is None:
            steps[-1], key_start = payload[start + 1 : end - 1].decode("latin-1"), start
        else:
            span = Span((), start, start, end)
            if parents and (step := steps[-1]) is not None:
                span.path = (*parents[-1].path, step)
                if isinstance(step, int):
                    steps[-1] = step + 1
                else:
                    span.member_start, steps[-1] = key_start, None
            found.append(span)
            if bracket == _OPENS and len(parents) == MAX_DEPTH:
                hidden = 1
            elif bracket == _OPENS:
                parents.append(span)
                steps.append(0 if token[0] == b"[" else None)
    trails = found and payload[found[0].end :].strip()
    return () if parents or hidden or trails else found


# A case is looked at when it is screened, described, sent and judged.
_of_short = functools.lru_cache(maxsize=1024)(_scan)
_of_long = functools.lru_cache(maxsize=32)(_scan)


def span_at(payload: bytes, *path: str | int) -> Span | None:
    return next((span for span in spans(payload) if span.path == path), None)


def nesting(payload: bytes) -> int:
    depth = deepest = 0
    for token in _TOKEN.finditer(payload):
        if token.lastindex:
            depth += 1 if token.lastindex == _OPENS else -1
            deepest = max(deepest, depth)
    return deepest
