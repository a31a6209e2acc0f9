"""How a case differs from the plain messages. That names a finding's cause, and tells cases that share it."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hil.fuzz.spans import Path, kind_of, nesting, spans
from hil.fuzz.steps import Case, Step
from hil.fuzz.surface import Surface
from hil.text import printable

Trait = tuple[str, str]  # where, or "" for anywhere, and what
Traits = dict[Trait, int]  # each with its size, where it has one

_SUBJECT = "subject"
_DEEP, _LONG_MESSAGE, _LEFT_OUT, _OTHER = "deep nesting", "a long message", "left out", "another value"
_RESPONSE, _FRAMING = "a response to no request", "broken framing"
# What most often kills firmware. The last ones tend to hang it, where the first ones make it restart.
HAZARDS = (_LONG_MESSAGE, _FRAMING, _DEEP, _RESPONSE)
_HAZARDOUS_BYTES = 4096
_NO_ARGUMENTS = ("arguments", _LEFT_OUT)
_DEEP_FROM, _LONG_FROM, _MANY_FROM = 8, 16, 4
_IN_TEXT = {
    "a format string": rb"%[\d.]*[sndx]",
    "a percent sign": rb"%(?![\d.]*[sndx])",
    "a NUL": rb"\\u0000|\0",
    "a character to escape": rb"\\(?!u0000|u[dD])|[\x01-\x1f]",
    "a surrogate": rb"\\u[dD][89a-fA-F]",
}


@dataclass(frozen=True)
class Cause:
    """What a finding is named after: its method or tool, and what is odd about it."""

    label: str
    traits: Traits  # a case with all of them, at least as large, is taken to have this cause
    others: tuple[Traits, ...] | None = None  # for a cause whose cases share nothing but their tool

    def covers(self, traits: Traits) -> bool:
        return any(
            own and all(traits.get(t, -1) >= size for t, size in own.items())
            for own in (self.traits, *(self.others or ()))
        )

    def explains(self, traits: Traits) -> bool:
        """For a case that has failed alike. How deep is too deep depends on how much stack is in use."""
        return self.covers(traits) or (self.label == _DEEP and traits.get(("", _DEEP), 0) >= 2 * _DEEP_FROM)

    def widened(self, traits: Traits) -> "Cause":
        """For a case that turned out to have this cause too."""
        if self.others is not None:
            return replace(self, others=(*self.others, traits))
        shared = {trait: min(size, traits[trait]) for trait, size in self.traits.items() if trait in traits}
        return Cause(self.label, shared) if shared else self


class Describer:
    """Works out how a case differs from the plain messages."""

    def __init__(self, surface: Surface) -> None:
        self._idle = surface.idle_method
        self._tools = {tool.name for tool in surface.tools}
        # After each crash, the cases that still wait are held against the findings again.
        self._remembered = functools.lru_cache(maxsize=2048)(lambda step: list(self._of_step(step)))
        self._plain: dict[str, dict[Path, set[bytes]]] = {}
        self._usual: dict[str, set[Path]] = {}
        for template in surface.templates:
            values = _values(template.payload)
            subject = self._subject(values)
            self._usual[subject] = self._usual.get(subject, set(values)) & set(values)
            for path, text in values.items():
                self._plain.setdefault(subject, {}).setdefault(path, set()).add(text)

    def traits(self, case: Case) -> Traits:
        found: Traits = {}
        for step in case:
            for trait, size in self._remembered(step):
                found[trait] = max(size, found.get(trait, 0))
        return found

    def cause(self, smallest: Case, original: Case) -> Cause:
        """What shrinking could not take away, and did not bring in."""
        before = self.traits(original)
        places = {where for where, _ in before} - {"", _SUBJECT}
        kept = {
            trait: size
            for trait, size in self.traits(smallest).items()
            if trait in before or (trait[0] in places and trait[1] == _OTHER)
        }
        if depth := kept.get(("", _DEEP)):  # somewhat less may damage a stack, and show later
            return Cause(_DEEP, {("", _DEEP): max(depth // 2, _DEEP_FROM)})
        subjects = {t: size for t, size in kept.items() if t[0] == _SUBJECT and t[1] != self._idle}
        placed = {t: size for t, size in kept.items() if t[0] not in ("", _SUBJECT)}
        anywhere = {t: size for t, size in kept.items() if not t[0]}
        odd = (
            _without(placed, _LEFT_OUT, _OTHER)
            or _without(anywhere, _LONG_MESSAGE)
            or _without(placed, _LEFT_OUT)
            or placed
            or anywhere
        )
        names = ", then ".join(what for _, what in subjects)
        if odd.keys() <= {_NO_ARGUMENTS} <= self.traits(smallest).keys() and places:
            # Any call that lacks an argument shrinks to this. The tool's other calls must still be sent.
            called = names or ", then ".join(what for at, what in self.traits(smallest) if at == _SUBJECT)
            return Cause(printable(f"{called} with {_phrase(_NO_ARGUMENTS)}", 110), before, others=())
        oddities = ", ".join(map(_phrase, odd))
        has_text_id = any(_values(step.payload).get(("id",), b"").startswith(b'"') for step in smallest)
        plainest = "a string in id" if has_text_id else self._idle  # that one is among the plain messages
        label = " with ".join(filter(None, [names, oddities])) or plainest
        return Cause(printable(label, 110), subjects | odd)

    def hazard(self, case: Case) -> str | None:
        """Which of `HAZARDS` the case is, if any."""
        if any(_is_unusable_response(step) for step in case):
            return _RESPONSE
        if any(_is_deep(step.payload) for step in case):
            return _DEEP
        if any(step.action in ("raw", "cut") for step in case):
            return _FRAMING
        return _LONG_MESSAGE if any(len(step.payload) >= _HAZARDOUS_BYTES for step in case) else None

    def unshrunk_cause(self, case: Case) -> Cause:
        """For a case that could be sent only once. The kind of message says more than its details do."""
        hazard = self.hazard(case)
        return Cause(hazard, {}) if hazard in (_RESPONSE, _DEEP) else self.cause(case, case)

    def may_be(self, labels: Iterable[str], case: Case) -> bool:
        """Whether the case has all that one of these causes is named for."""
        names = {what if where == _SUBJECT else _phrase((where, what)) for where, what in self.traits(case)}
        names.add(self.hazard(case) or "")
        return any(names.issuperset(re.split(", then |, | with ", label)) for label in labels)

    def _subject(self, values: dict[Path, bytes]) -> str:
        method, name = (
            values.get(path, b"")[1:-1].decode(errors="replace") for path in [("method",), ("params", "name")]
        )
        return name if method == "tools/call" and name in self._tools else method

    def _of_step(self, step: Step) -> Iterator[tuple[Trait, int]]:
        payload = step.payload
        if step.repeat >= _MANY_FROM and step.action != "wait":
            yield ("", "many repeats"), step.repeat
        if step.action not in ("send", "post", "wait"):
            yield (_SUBJECT, step.action), 0
        headers = [(name, (value or "").encode("latin-1")) for name, value in step.headers]
        if step.action in ("raw", "cut"):
            headers += [(n.decode(), v) for n, v in re.findall(rb"([A-Z][\w-]{2,30}): ([^\r\n]*)", payload)]
            headers += [("the URL", query) for query in re.findall(rb"<target>(\S+)", payload)]
        for name, value in headers:
            oddities = _of_number(value) if re.fullmatch(rb"-?\d+", value) else _of_text(value)
            yield from (((name, what), size) for what, size in dict(oddities).items() or [(_OTHER, 0)])
        if len(payload) >= 200:
            yield ("", _LONG_MESSAGE), len(payload)
        if _is_deep(payload):
            yield ("", _DEEP), nesting(payload)
        if values := _values(payload):
            found = self._of_message(values)
            yield from (each for each in found if step.action != "answer" or not each[0][0])
        elif step.action in ("send", "post"):
            yield ("", "broken JSON"), 0
            yield from ((("", what), size) for what, size in _of_text(payload) if not size)

    def _of_message(self, values: dict[Path, bytes]) -> Iterator[tuple[Trait, int]]:
        if kind_of(values[()]) != "object":
            yield ("", "a batch" if kind_of(values[()]) == "array" else "a bare value"), 0
        subject = self._subject(values)
        if subject not in self._plain or (not subject and ("method",) in values):  # "" stands for no method
            subject = self._idle
        if subject:
            yield (_SUBJECT, subject), 0
        plain = self._plain[subject]
        for path in self._usual[subject] - values.keys():
            if path[:-1] in values and kind_of(values[path[:-1]]) == "object":
                yield (_where(path), _LEFT_OUT), 0
        for path, text in values.items():
            if text in (usual := plain.get(path, set())):
                continue
            kind = kind_of(text)
            members = sum(other[:-1] == path for other in values) if kind in ("array", "object") else 0
            oddities = dict(
                _of_text(text[1:-1]) if kind == "string" else _of_number(text) if kind == "number" else ()
            )
            if members >= _MANY_FROM and path and members > sum(other[:-1] == path for other in plain):
                oddities["many members"] = members
            yield from ((("", what), size) for what, size in oddities.items())
            if usual and path and kind not in map(kind_of, usual):
                oddities = {"a wrong type": 0}
            elif not oddities and (kind not in ("array", "object") or text == b"[]"):
                oddities = {_OTHER: 0}
            if usual and path:
                yield from (((_where(path), what), size) for what, size in oddities.items())


def _values(payload: bytes) -> dict[Path, bytes]:
    return {span.path: span.text(payload) for span in spans(payload)}


def _is_deep(payload: bytes) -> bool:
    return payload.count(b"[") + payload.count(b"{") >= _DEEP_FROM and nesting(payload) >= _DEEP_FROM


def _is_unusable_response(step: Step) -> bool:
    """One that nothing asked for, or an answer whose result is no object."""
    if b"result" not in step.payload and b"error" not in step.payload:
        return False
    values = _values(step.payload)
    if step.action == "answer":
        return kind_of(values.get(("result",), b"{}")) != "object"
    members = {path[-1] for path in values if len(path) == 1 + step.payload.startswith(b"[")}
    is_response = "method" not in members and not members.isdisjoint(("result", "error"))
    return is_response and step.action in ("send", "post")


def _phrase(trait: Trait) -> str:
    where, what = trait
    if not where:
        return what
    return f"{where} {what}" if what == _LEFT_OUT else f"{what} in {where}"


def _without(traits: Traits, *unwanted: str) -> Traits:
    return {trait: size for trait, size in traits.items() if trait[1] not in unwanted}


def _where(path: Path) -> str:
    names = [step for step in path if isinstance(step, str)]
    for outer in ("params", "arguments"):
        names = names[1:] if names[0:1] == [outer] and names[1:] else names
    return ".".join(names)


def _of_text(text: bytes) -> Iterator[tuple[str, int]]:
    if not text:
        yield "empty text", 0
    if len(text) >= _LONG_FROM:
        yield "long text", len(text)
    yield from ((what, 0) for what, pattern in _IN_TEXT.items() if re.search(pattern, text))
    if not text.isascii():
        is_utf8 = text.decode(errors="ignore").encode() == text
        yield "multi-byte text" if is_utf8 else "bytes that are not UTF-8", 0


def _of_number(text: bytes) -> Iterator[tuple[str, int]]:
    try:
        number = float(text)
    except ValueError:
        yield "broken JSON", 0
        return
    if number <= 0:
        yield "a negative number" if number else "zero", 0
    if abs(number) > 100:
        yield "a large number", int(min(abs(number), 1e308))
    elif number % 1:
        yield "a fraction", 0
