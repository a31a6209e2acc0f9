"""What `mcp-hil init` finds out. It is no check, and its name keeps it out of other runs."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator

import pytest

from hil.client.session import ClientSession
from hil.config.starter_profile import Heap, Survey
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.wire import jsonrpc
from suites.support.api import read_api

_HEAP = (
    r"(?:free[ _-]?(?:heap|s?ram|mem(?:ory)?)|(?:heap|s?ram|mem(?:ory)?)[ _.-]?free)(?:[ _-]?(?:size|bytes))?"
)
_HEAP_MEMBER = re.compile(rf"(?:.*\.)?(?:{_HEAP}|heap)", re.IGNORECASE)
_HEAP_LINE = re.compile(rf"(?<!min\S)(?<!minimum )\b({_HEAP}\W{{1,4}})(\d{{3,}})", re.IGNORECASE)
_MAY_TELL_HEAP = re.compile(r"heap|mem|ram\b|system|status|info|diag|health|stat", re.IGNORECASE)
_MAX_CALLS = 8


@pytest.mark.mcp_once
def test_survey(mcp_context: CheckContext) -> None:
    tools, device = read_api(mcp_context).tools or {}, mcp_context.device
    mcp_context.close_sessions()
    mcp_context.data["survey"] = Survey(
        endpoints=device.profile_endpoints(),
        sockets=device.capacity.sockets,
        sessions=device.capacity.sessions,
        heap=_heap_from_a_tool(mcp_context) or _heap_from_the_console(mcp_context),
        tools=tools,
        allowed=[name for name in tools if device.policy.allows(name)],
    ).model_dump()


def _heap_from_a_tool(context: CheckContext) -> Heap | None:
    with contextlib.suppress(Violation, SkipCheck):
        mcp = context.connect()
        likely = [
            tool["name"]
            for tool in mcp.allowed_tools()
            if _MAY_TELL_HEAP.search(f"{tool['name']} {tool.get('description')}")
            and context.arguments(tool) == {}
        ]
        for name in likely[:_MAX_CALLS]:
            for path, value in _numbers(_body(mcp, name)):
                if _HEAP_MEMBER.fullmatch(path):
                    return Heap(free=value, tool=name, member=path)
    return None


def _body(mcp: ClientSession, name: str) -> object:
    if (reply := mcp.call_tool(name)).refused:
        return None
    return reply.result.get("structuredContent") or jsonrpc.decode(reply.text.encode(errors="replace")).value


def _numbers(value: object, path: str = "") -> Iterator[tuple[str, int]]:
    for name, each in value.items() if isinstance(value, dict) else ():
        if jsonrpc.is_integer(each):
            yield path + name, int(each)
        yield from _numbers(each, f"{path}{name}.")


def _heap_from_the_console(context: CheckContext) -> Heap | None:
    lines = context.device.board.console.lines() if context.device.board else []
    seen = [match for line in lines if (match := _HEAP_LINE.search(line))]
    for label, count in Counter(match[1] for match in seen).most_common(1):
        free = next(int(match[2][:15]) for match in reversed(seen) if match[1] == label)
        pattern = re.escape(label).replace("\\ ", " ") + r"(?P<free>\d+)"
        return Heap(free=free, console=pattern, repeats=count > 1)
    return None
