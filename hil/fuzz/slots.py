"""Every value in every plain message is a slot, and each slot is tried with the edges of its type."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from hil.arguments.generate import UNUSABLE, Examples, as_json, bounds, item_node
from hil.arguments.patterns import MAX_TEXT, likely_match
from hil.arguments.reserved_hosts import HOST
from hil.fuzz import edges
from hil.fuzz.spans import Span, kind_of, span_at, spans
from hil.fuzz.steps import Case
from hil.fuzz.surface import ARGUMENTS, Surface, Template
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json

MAX_SLOTS = 200  # in one message
_SMALL_RANGE = 400  # every integer in it is tried
_BUFFER_SIZED = re.compile(rb'["/](a{16}|a{32}|a{64}|a{128}|a{256})"$')
_LEFT_OUT, _TWICE = b"<left out>", b"<twice>"


@dataclass(eq=False)
class Slot:
    """One value in one plain message, which edge values replace."""

    template: Template
    span: Span

    @cached_property
    def plain(self) -> bytes:
        return self.span.text(self.template.payload)

    @cached_property
    def node(self) -> Json:
        """What the tool's schema says of this argument."""
        if (tool := self.template.tool) is None:
            return {}
        node: Any = tool.schema.root
        with contextlib.suppress(*UNUSABLE):
            examples = Examples(tool.schema)
            for step in self.span.path[len(ARGUMENTS) :]:
                parent = examples.alternatives(node)[0]
                node = item_node(parent, step) if isinstance(step, int) else parent["properties"][step]
            return examples.alternatives(node)[0]
        return {}

    @cached_property
    def values(self) -> edges.Ranked:
        own, limits = self._of_own_type(), self._at_limits()
        if self.template.around:
            return own
        others = [[v for v in rank if kind_of(v) != kind_of(self.plain)] for rank in edges.OTHER_TYPES]
        return (
            [*own[0], *limits[0], *others[0], _LEFT_OUT],
            [*own[1], *limits[1], *others[1], _TWICE],
            [*own[2], *limits[2], *others[2], edges.nested(200), *map(self._quoted, edges.TEXTS[0][1:4])],
        )

    def random_value(self, random: Random) -> bytes:
        kind, limits = kind_of(self.plain), bounds(self.node, "minimum", "maximum")
        if random.random() < 0.3 or kind not in ("string", "number") or "enum" in self.node:
            return random.choice(random.choice(self.values))
        if kind == "string":
            return self._quoted(edges.random_text(random))
        if len(limits) == 2 and random.random() < 0.8:
            number = limits[0] + (limits[1] - limits[0]) * random.getrandbits(32) / 2**32
            return jsonrpc.encode(as_json(number) if self.node.get("type") == "number" else int(number))
        return edges.random_number(random)

    def put(self, value: bytes, payload: bytes | None = None) -> bytes:
        """The plain message, or one made from it, with this value in the slot."""
        span = self.span if payload is None else span_at(payload, *self.span.path)
        payload = payload or self.template.payload
        if span is None:
            return payload
        if value == _TWICE:
            return span.doubled(payload)
        return span.removed(payload) if value == _LEFT_OUT else span.replaced(payload, value)

    @cached_property
    def _around(self) -> tuple[bytes, ...]:
        if HOST.encode() in self.plain:
            return (self.plain[1:-1], b"") if b"://" in self.plain else (b"", b"." + HOST.encode())
        return tuple(map(edges.inside, self.template.around or ("", "")))

    def _quoted(self, text: bytes) -> bytes:
        before, after = self._around
        return b'"%b%b%b"' % (before, text, after)

    def _of_own_type(self) -> edges.Ranked:
        match kind_of(self.plain):
            case "string":
                first, second, third = ([self._quoted(text) for text in rank] for rank in edges.TEXTS)
                # A comparison of prefixes lets these through.
                stem = self.plain[1:-1]
                second += [b'"%b"' % text for text in (stem + b"a" * 300, stem + edges.FORMAT, stem.upper())]
                return first, second, third
            case "number":
                return edges.NUMBERS
            case "array":
                return edges.arrays(self._item())
            case "object":
                return edges.objects(self.plain)
        return [b"true", b"false"], [b"0", b"2"], [b'"true"']

    def _item(self) -> bytes:
        if first := span_at(self.plain, 0):
            return first.text(self.plain)
        with contextlib.suppress(*UNUSABLE, StopIteration):
            if self.template.tool:
                examples = Examples(self.template.tool.schema)
                return jsonrpc.encode(next(examples.of(item_node(self.node, 0), str(self.span.path[-1]))))
        return b"1"

    def _at_limits(self) -> edges.Ranked:
        """On and around each limit in the schema."""
        node = self.node
        first: list[Any] = []
        second: list[Any] = []
        third: list[Any] = []
        with contextlib.suppress(*UNUSABLE):
            first += node.get("enum", [])[:_SMALL_RANGE]
            limits = bounds(node, "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
            first += [as_json(limit + step) for limit in limits for step in (-1, 0, 1)]
            if limits:
                second.append(int(sum(limits) / len(limits)))
                if max(limits) - min(limits) <= _SMALL_RANGE:
                    third += range(int(min(limits)), int(max(limits)))
            for size in (int(n) for n in bounds(node, "minLength", "maxLength") if n <= MAX_TEXT):
                first += [character * size for character in 'a😀"'] + ["a" * (size + 1)]
                second += ["a" * (size - 1), "é" * size, "\1" * size, ("%s" * size)[:size]]
            for size in (int(n) for n in bounds(node, "minItems", "maxItems") if n <= MAX_TEXT):
                first += [[jsonrpc.decode(self._item()).value] * (size + step) for step in (-1, 0, 1)]
            if isinstance(pattern := node.get("pattern"), str):
                first += filter(None, (likely_match(pattern, stretch) for stretch in (15, 63, 300, 3000)))
        return [*map(jsonrpc.encode, first)], [*map(jsonrpc.encode, second)], [*map(jsonrpc.encode, third)]


def slots_of(template: Template) -> list[Slot]:
    focus = template.focus
    found = [Slot(template, s) for s in spans(template.payload) if s.path and s.path[: len(focus)] == focus]
    found = found[:MAX_SLOTS]
    for slot in found[:]:
        if template.tool and len(slot.span.path) < 6 and (fuller := _fuller(slot)):
            message = jsonrpc.decode(slot.put(fuller)).value
            inner = Template(message, slot.span.path, template.client, template.own, template.tool)
            known = {each.span.path for each in found}
            found += [each for each in slots_of(inner) if each.span.path not in known][
                : MAX_SLOTS - len(found)
            ]
    return found


def _fuller(slot: Slot) -> bytes | None:
    """An empty array with an item, or a nested object with its optional members, so that those are slots."""
    if slot.plain == b"[]":
        return slot.values[1][0]
    tool, members = slot.template.tool, jsonrpc.decode(slot.plain).value
    if tool is None or slot.span.path == ARGUMENTS or not isinstance(members, dict):
        return None
    with contextlib.suppress(*UNUSABLE, StopIteration):
        examples = Examples(tool.schema)
        absent = {name: node for name, node in slot.node["properties"].items() if name not in members}
        if absent:
            return jsonrpc.encode(members | {name: next(examples.of(n, name)) for name, n in absent.items()})
    return None


def sweep(slots: list[Slot], random: Random) -> Iterator[Case]:
    """Each slot with each of its values, the most telling first. Then random values without end."""
    ranked = [(slot, rank, value) for slot in slots for rank in range(3) for value in slot.values[rank]]
    ranked.sort(key=lambda entry: _turn(*entry) + random.random())
    for slot, _, value in ranked:
        yield (slot.template.step(slot.put(value)),)
    while slots:
        slot = random.choice(slots)
        yield (slot.template.step(slot.put(slot.random_value(random))),)


def _turn(slot: Slot, rank: int, value: bytes) -> int:
    if slot.span.path == ARGUMENTS and value not in (_LEFT_OUT, b"null"):
        return rank + 2 * slot.template.own  # an SDK treats this object alike for every tool
    return 0 if slot.template.own and _BUFFER_SIZED.search(value) else rank


def all_slots(surface: Surface) -> list[Slot]:
    return [slot for template in surface.templates for slot in slots_of(template)]
