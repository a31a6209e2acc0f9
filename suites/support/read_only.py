"""Finds the tools that are marked read-only, and yet change what other tools or resources return.

Clocks, sensors and counters change too. So a value counts as changed by a tool only if, time after time,
it moves when the tool is called and stays when it is not.
"""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakSet

from hil.client.finding import Finding
from hil.client.reply import Reply, objects
from hil.client.tool_policy import ToolPolicy, is_marked_read_only
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck, Violation
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from suites.support.durations import briefest, time_units
from suites.support.full_client import full_client
from suites.support.tool_survey import SLOW_S
from suites.support.variations import slightly_changed

QUICK_TOOLS, NIGHTLY_TOOLS = 16, 100
MAX_RESOURCES = 6
MAX_MOVING = 4  # readers whose changes are traced to a tool
MAX_VALUES = 200  # of one reply
# With the call, or without. It is irregular, so that nothing periodic can follow it.
TRIALS = (False, True, True, False, False, True, False, True, True, False, True, False)
# What the device notes about its own work moves with any call.
_BOOKKEEPING = re.compile(
    r"heap|(?<![a-z])(mem|ram|free|stack|block|cpu|last|log|stats|calls?|requests?|cache|millis|ticks?)"
    r"(ory|s|d)?(?![a-z])|uptime|timestamp"
)

Values = dict[str, object]


@dataclass(eq=False)
class _Reader:
    """A read-only tool with its arguments, or a resource."""

    name: str
    method: str
    params: Json
    other_params: Json | None = None  # for a tool: other valid arguments
    readings: list[Values] = field(default_factory=list)
    reply: Reply | None = None  # the latest


@dataclass
class Audit:
    """What the comparison found."""

    compared: bool = False  # there was a tool, and something else to read
    findings: list[str] = field(default_factory=list)


_AUDITED: "WeakSet[ToolPolicy]" = WeakSet()


def audit_read_only_tools(context: CheckContext) -> Audit:
    """From then on, a tool that was found out is called only if the user allows it."""
    _AUDITED.add(context.device.policy)
    auditor = _Auditor(context, audit := Audit())
    try:
        auditor.run()
    finally:
        context.release(auditor.mcp)
    return audit


def distrust_writing_tools(context: CheckContext) -> None:
    """For suites that call tools many times, in case the check of the hint was not selected."""
    if context.device.policy.relies_on_hints and context.device.policy not in _AUDITED:
        with contextlib.suppress(Violation, SkipCheck):
            audit_read_only_tools(context)


class _Auditor:
    def __init__(self, context: CheckContext, audit: Audit) -> None:
        self._context, self._audit = context, audit
        self.mcp = full_client(context)
        self._readers: list[_Reader] = []

    def run(self) -> None:
        if not (tools := list(self._tools())):
            return
        plain = [*self._resources(), *(tool for tool in tools if not tool.other_params)]
        varied = [tool for tool in tools if tool.other_params]
        self._readers = [*plain, *varied]
        if len(self._readers) < 2:
            return
        # Between two readings each other tool is called once, so that one which toggles is seen too.
        for number, order in enumerate((varied, varied, varied[::-1])):
            for tool in varied if number == 1 else varied[::-1] if number else ():
                self._read(tool, tool.other_params)
            for reader in (*plain, *order):
                reader.readings.append(self._read(reader))
        self._audit.compared = len(self._readers) > 1
        moving = ((reader, self._moved_by_others(reader)) for reader in list(self._readers))
        for reader, keys in itertools.islice(((each, keys) for each, keys in moving if keys), MAX_MOVING):
            self._trace(reader, keys)

    def _tools(self) -> Iterator[_Reader]:
        marked = [
            tool
            for tool in self.mcp.tools()
            if is_marked_read_only(tool) and self.mcp.may_call(tool["name"])
            if dig(tool, "execution", "taskSupport") != "required"
        ]
        for tool in marked[: NIGHTLY_TOOLS if self._context.settings.nightly else QUICK_TOOLS]:
            if (arguments := briefest(self._context, tool)) is not None:
                params = {"name": tool["name"], "arguments": arguments}
                other = None if time_units(tool) else slightly_changed(tool, arguments)
                yield _Reader(tool["name"], "tools/call", params, other and params | {"arguments": other})

    def _resources(self) -> Iterator[_Reader]:
        with contextlib.suppress(Violation, SkipCheck):
            uris = [each["uri"] for each in self.mcp.resources() if not each["uri"].startswith("http")]
            yield from (_Reader(uri, "resources/read", {"uri": uri}) for uri in uris[:MAX_RESOURCES])

    def _read(self, reader: _Reader, params: Json | None = None) -> Values:
        """One that is slow or gets no readable reply is left out from then on. Other checks report that."""
        if reader not in self._readers:
            return {}
        started = time.monotonic()
        try:
            reader.reply = self.mcp.request(reader.method, params or reader.params)
        except Violation as error:
            self._readers.remove(reader)
            if isinstance(error, NoReply):
                self.mcp.close()
                if not self._context.device.health.answers(self._context.transport):
                    raise
                self._context.release(self.mcp)
                self.mcp = full_client(self._context)
            return {}
        if time.monotonic() - started > SLOW_S:
            self._readers.remove(reader)
        return {} if reader.reply.refused else _values(reader.reply.result)

    def _moved_by_others(self, reader: _Reader) -> set[str]:
        """The values that differed between the rounds, less those that differ in two readings in a row."""
        keys = {key for pair in itertools.pairwise(reader.readings) for key in _changed(*pair)}
        return keys and keys - _changed(self._read(reader), self._read(reader))

    def _trace(self, reader: _Reader, keys: set[str]) -> None:
        tools = [
            each
            for each in self._readers
            if each is not reader and each.method == "tools/call" and self.mcp.may_call(each.name)
        ]
        moved: dict[_Reader, set[str]] = {}
        before = self._read(reader)
        for tool in tools:
            for params in filter(None, (tool.other_params, tool.params)):
                self._read(tool, params)
                moved.setdefault(tool, set()).update(keys & _changed(before, before := self._read(reader)))
        counts_calls = set.intersection(*moved.values()) if len(moved) > 2 else set()
        for tool, suspected in moved.items():
            if suspected - counts_calls and self._follows(reader, suspected - counts_calls, tool):
                text = f"{tool.name} is marked read-only, but changes what {reader.name} returns."
                self._audit.findings.append(Finding(text, tool.reply, reader.reply))
                self._context.device.policy.distrust(tool.name)

    def _follows(self, reader: _Reader, keys: set[str], tool: _Reader) -> bool:
        """Whether one of the values moves with each call of the tool, and never in as long without one."""
        calls = itertools.cycle([tool.other_params or tool.params, tool.params])
        started = time.monotonic()
        self._read(tool)
        seconds, before = time.monotonic() - started, self._read(reader)
        for with_call in TRIALS:
            if with_call:
                self._read(tool, next(calls))
            else:
                self.mcp.wait(lambda: False, seconds)
            changed = _changed(before, before := self._read(reader))
            if not (keys := keys & changed if with_call else keys - changed):
                return False
        return True


def _changed(before: Values, after: Values) -> set[str]:
    if not (before and after):
        return set()
    return {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}


def _values(result: Json) -> Values:
    """Each value in a result, under its place, so that a clock does not hide the setting beside it."""
    blocks = objects(result.get("content")) + objects(result.get("contents"))
    texts = [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    leaves = _leaves([result.get("structuredContent"), *map(_parsed, texts)], "")
    return {
        place: value
        for place, value in itertools.islice(leaves, MAX_VALUES)
        if not _BOOKKEEPING.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", place).lower())
    }


def _parsed(text: str) -> object:
    """Prose is split into fields, each named by its place and by the words before its value."""
    if isinstance(value := jsonrpc.decode(text.encode(errors="replace")).value, dict | list):
        return value
    fields = re.split(r"[\n,;|]|[.!] | (?=\w{1,40}=)", text, maxsplit=MAX_VALUES)
    return [{re.split(r"[:=\d]", each[:80])[0]: each} for each in fields]


def _leaves(value: object, place: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, f"{place}/{key}")
    else:
        yield place, value
