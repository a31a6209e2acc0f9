"""Cutting a case down for as long as it still fails.

A smaller case that fails may cost a reboot, and one that does not costs a request. So each search comes
from below, and the boldest cut is tried first.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from hil.fuzz import edges
from hil.fuzz.spans import Path, kind_of, nesting, span_at, spans
from hil.fuzz.steps import HEADERS, MAIN, TARGET, Case, Step

T = TypeVar("T")
Try = Callable[[bytes], bool]

_ROUNDS = 3
_MAX_CHUNKS = 32
_MAX_SPANS = 60
_DEEP = 8
_ENVELOPE: tuple[Path, ...] = ((), ("jsonrpc",), ("id",), ("method",))
_CHARACTER = re.compile(
    rb"%b|%b|\\u[0-9a-fA-F]{4}|\\.|[\xc2-\xf4][\x80-\xbf]{1,3}|." % (TARGET, HEADERS), re.DOTALL
)


class Spent(Exception):
    """The budget for this finding is used up."""


def least(most: int, holds: Callable[[int], bool]) -> int:
    """The smallest number that holds, given that `most` does. Limits tend to be at a power of two."""
    low, high = -1, 0
    while high < most and not holds(high):
        low, high = high, max(2 * high, 1)
    high = min(high, most)
    guesses = [low + 1, high - 1]
    while high - low > 1:
        guess = guesses.pop(0) if guesses else (low + high) // 2
        low, high = (low, guess) if holds(guess) else (guess, high)
    return high


def fewest(items: Sequence[T], holds: Callable[[Sequence[T]], bool]) -> Sequence[T]:
    items = items[: least(len(items), lambda count: holds(items[:count]))]
    items = items[len(items) - least(len(items), lambda count: holds(items[len(items) - count :])) :]
    size = len(items) // 2
    while size and len(items) <= size * _MAX_CHUNKS:
        for start in reversed(range(0, len(items), size)):
            if holds(rest := [*items[:start], *items[start + size :]]):
                items = rest
        size //= 2
    return items


class Shrinker:
    """Reduces a failing case to a minimal one."""

    def __init__(self, case: Case, fails: Callable[[Case], bool], idle: bytes) -> None:
        """`idle` is the plainest request. `fails` may raise Spent."""
        self.trail = [case]  # each case that failed, the smallest last
        self._fails, self._idle = fails, idle
        self._verdicts = {case: True}

    def run(self) -> None:
        with contextlib.suppress(Spent):
            for _ in range(_ROUNDS):
                before = self._best
                fewest(before, lambda steps: self._try(tuple(steps)))
                for index in range(len(self._best)):
                    self._step(index)
                if self._best == before:
                    return

    @property
    def _best(self) -> Case:
        return self.trail[-1]

    def _try(self, case: Case) -> bool:
        if case not in self._verdicts:
            self._verdicts[case] = bool(case) and self._fails(case)
        if self._verdicts[case] and case != self._best:
            self.trail.append(case)
        return self._verdicts[case]

    def _step(self, index: int) -> None:
        def current() -> Step:
            return self._best[index]

        def attempt(step: Step) -> bool:
            return self._try((*self._best[:index], step, *self._best[index + 1 :]))

        least(current().repeat, lambda count: count > 0 and attempt(replace(current(), repeat=count)))
        if len(self._best) == 1 and current().action == "send":
            attempt(replace(current(), client=MAIN))
        if current().headers and not attempt(replace(current(), headers=())):
            (name, value), *rest = current().headers
            _text(
                (value or "").encode("latin-1"),
                lambda text: attempt(replace(current(), headers=((name, text.decode("latin-1")), *rest))),
            )
        if current().payload not in (b"", self._idle):
            payload = _Payload(current().payload, lambda data: attempt(replace(current(), payload=data)))
            if current().action in ("raw", "cut"):
                payload.shrink_raw()
            else:
                payload.shrink_message(self._idle)


class _Payload:
    def __init__(self, data: bytes, fails: Try) -> None:
        self._data, self._fails = data, fails

    def shrink_raw(self) -> None:
        fewest(self._data.splitlines(keepends=True), lambda lines: self._try(b"".join(lines)))
        if TARGET not in self._data:
            _text(self._data, self._try)
        for run in reversed(list(re.finditer(rb"(.)\1{7,}", self._data))):
            self._between(run.start(), run.end(), lambda holds, run=run: _text(run[0], holds))  # type: ignore[misc]

    def shrink_message(self, idle: bytes) -> None:
        if self._try(idle):
            return
        if (depth := nesting(self._data)) >= _DEEP:
            for opener in (b"[", b'{"a":'):
                if self._try(opener * depth):
                    least(depth, lambda count, opener=opener: self._try(opener * count))  # type: ignore[misc]
                    return
        if not spans(self._data) or (len(self._data) > 200 and self._try(b"a" * len(self._data))):
            _text(self._data, self._try)
            return
        self._move(idle)
        for path in [span.path for span in spans(self._data)][:_MAX_SPANS]:
            self._value(path)

    def _try(self, data: bytes) -> bool:
        if fails := self._fails(data):
            self._data = data
        return fails

    def _between(self, start: int, end: int, search: Callable[[Try], object]) -> None:
        before, after = self._data[:start], self._data[end:]
        search(lambda middle: self._try(before + middle + after))

    def _move(self, idle: bytes) -> None:
        """A defect in the parser or the log does not need the method that it was found with."""
        data = self._data
        if data.startswith(b"["):
            any(self._try(span.text(data)) for span in spans(data)[:_MAX_SPANS] if len(span.path) == 1)
        elif not data.startswith(idle[:-1]):
            leaves = [span.text(data) for span in spans(data) if span.path[:1] == ("params",)]
            leaves = [leaf for leaf in leaves if kind_of(leaf) in ("string", "number")]
            for leaf in sorted(leaves, key=len, reverse=True)[:3]:
                if len(moved := idle[:-1] + b',"a":%b}' % leaf) < len(data) and self._try(moved):
                    return

    def _value(self, path: Path) -> None:
        span = span_at(self._data, *path)
        removable = path not in _ENVELOPE and isinstance(path[-1], str)  # items go with their array
        if span is None or (removable and self._try(span.removed(self._data))):
            return
        text = span.text(self._data)
        if path in _ENVELOPE[1:] and re.fullmatch(rb'"[\w./]{1,40}"|100000', text):
            return
        if (kind := kind_of(text)) == "string":
            if path == ("params", "name") and re.fullmatch(rb'"[\w.-]{1,64}"', text):
                self._try(span.replaced(self._data, b'""'))  # a name cut short might be another tool's
            else:
                self._between(span.start + 1, span.end - 1, lambda holds: _text(text[1:-1], holds))
        elif kind == "number":
            self._between(span.start, span.end, lambda holds: _number(text, holds))
        elif kind in ("array", "object"):
            self._between(span.start, span.end, lambda holds: _container(text, holds, is_root=not path))


def _container(text: bytes, holds: Try, *, is_root: bool) -> None:
    if (depth := nesting(text)) >= _DEEP and not is_root:
        for objects in (False, True):
            if holds(edges.nested(depth, objects=objects)):
                least(depth, lambda count, o=objects: count > 0 and holds(edges.nested(count, objects=o)))  # type: ignore[misc]
                return
    members = [text[span.member_start : span.end] for span in spans(text) if len(span.path) == 1]
    if is_root and text.startswith(b"{"):
        return
    if text.startswith(b"[") and len(members) > 1 and holds(edges.array(b"0", len(members))):
        members = [b"0"] * len(members)
    kept = fewest(members, lambda rest: holds(text[:1] + b",".join(rest) + text[-1:]))
    if len(kept) == 1 and (key := re.match(rb'"([^"\\]{20,})"(:.*)', kept[0], re.DOTALL)):
        _text(key[1], lambda name: holds(b'{"%b"%b}' % (name, key[2])))


def _text(text: bytes, holds: Try) -> None:
    if not text or holds(b""):
        return
    characters: Sequence[bytes] = _CHARACTER.findall(text)
    if len(text) > 1 and holds(b"a" * len(text)):
        characters = [b"a"] * len(text)
    characters = list(fewest(characters, lambda rest: holds(b"".join(rest))))
    # What only takes up room becomes "a".
    for size in dict.fromkeys([len(characters) - 1, len(characters) // 2, 1]):
        for start in range(0, len(characters), size) if 0 < len(characters) <= size * _MAX_CHUNKS else ():
            plainer = [b"a" * len(character) for character in characters[start : start + size]]
            if holds(b"".join([*characters[:start], *plainer, *characters[start + size :]])):
                characters[start : start + size] = plainer


def _number(text: bytes, holds: Try) -> None:
    if holds(b"0"):
        return
    sign = -1 if text.startswith(b"-") else 1
    try:
        size = abs(int(text)) if text.lstrip(b"-").isdigit() else int(min(abs(float(text)), 1e308))
    except ValueError:
        _text(text, holds)
        return
    if size > 2**64 and not holds(b"%d" % (sign * 2**64)):
        least(400, lambda exponent: holds(b"%de%d" % (sign, exponent)))
    elif holds(b"%d" % (sign * (size := min(size, 2**64)))):
        least(size, lambda number: holds(b"%d" % (sign * number)))
    else:
        holds(b"%.1f" % (sign / 2))
