"""What to measure on this device, and for how long."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from hil.client.reply import objects
from hil.client.session import LISTS, ClientSession
from hil.client.tool_policy import NO_SUCH_TOOL, is_marked_read_only
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.perf.operations import Operation, rehearse
from hil.text import printable
from hil.wire.jsonrpc import Json, dig


@dataclass(frozen=True)
class Effort:
    """How much a performance run measures."""

    rounds: int
    slice_seconds: float  # for one operation in one round, unless it reaches `slice_calls` first
    slice_calls: int
    slowest_seconds: float  # an operation that takes this much longer than a ping is left out
    timed_tools: int
    leak_calls: int
    leak_seconds: float


QUICK = Effort(10, 0.1, 60, 0.25, timed_tools=3, leak_calls=1024, leak_seconds=10)
NIGHTLY = Effort(20, 1.0, 1000, 2.0, timed_tools=16, leak_calls=8192, leak_seconds=900)
_WORTH_A_SECOND_TRY_S = 2.0


def effort(context: CheckContext) -> Effort:
    return NIGHTLY if context.settings.nightly else QUICK


def idle(mcp: ClientSession) -> Operation:
    return Operation(mcp.idle_method, mcp.idle_method)


def ordinary(context: CheckContext) -> list[Operation]:
    """Each method that works on this device, and each tool that may be repeated: read-only ones first."""
    mcp = context.connect()
    found = _rehearsed(context, mcp, [*_methods(mcp), *_tool_calls(context, mcp)], "latency")
    context.release(mcp)
    return found


def error_paths(context: CheckContext) -> list[Operation]:
    mcp = context.connect()
    paths = [Operation("an unknown method", "mcp-hil/no-such-method")]
    if mcp.declares("tools"):
        paths.append(Operation("an unknown tool", "tools/call", {"name": NO_SUCH_TOOL, "arguments": {}}))
    if mcp.declares("resources"):
        paths.append(Operation("an unknown resource", "resources/read", {"uri": "mcp-hil://none"}))
    for tool in _repeatable_tools(context, mcp):
        if required := dig(tool, "inputSchema", "required"):
            call = {"name": tool["name"], "arguments": dict.fromkeys(map(str, required))}
            paths.append(Operation("invalid arguments", "tools/call", call))
            break
    paths.append(Operation("a message that is not JSON", mcp.idle_method, unreadable=True))
    found = _rehearsed(context, mcp, [replace(path, refused=True) for path in paths], "error-path")
    context.release(mcp)
    return found


def by_request_size(context: CheckContext) -> dict[int, Operation]:
    """Padding in `_meta` needs no cooperation. The sizes stay just under the usual buffers."""
    mcp = context.connect()
    operations = {}
    for size in (250, 1000, 4000, 16000):
        bare = Operation(f"{size}", mcp.idle_method, {"_meta": {"padding": ""}})
        room = size - len(bare.payload(1_000_000, mcp.encode))
        if room >= 0 and size <= (context.profile.limits.request_bytes or size):
            padding = "x" * room
            operations[size] = replace(bare, params={"_meta": {"padding": padding}})
    return _ascending(context, mcp, operations, "request-size")


def by_reply_size(context: CheckContext) -> dict[int, Operation]:
    mcp, source = context.connect(), context.profile.perf.sized_reply
    offered = any(tool["name"] == source.tool for tool in _allowed_tools(mcp))
    operations = {
        size: Operation(f"{size}", "tools/call", {"name": source.tool, "arguments": {source.argument: size}})
        for size in ((250, 1000, 4000) if offered else ())
    }
    return _ascending(context, mcp, operations, "reply-size")


def _ascending(
    context: CheckContext, mcp: ClientSession, operations: dict[int, Operation], family: str
) -> dict[int, Operation]:
    """Up to the first size that the device does not take."""
    found = {}
    for size, operation in operations.items():
        if not _rehearsed(context, mcp, [operation], family):
            break
        found[size] = operation
    context.release(mcp)
    return found


def left_out(_: CheckContext) -> dict[str, float | None]:
    """For `CheckContext.once`: rehearsals fill it, as `Measurements.left_out` wants it."""
    return {}


def _rehearsed(
    context: CheckContext, mcp: ClientSession, operations: list[Operation], family: str
) -> list[Operation]:
    quickest = rehearse(mcp, idle(mcp)) if operations else None
    limit = effort(context).slowest_seconds + (quickest.seconds if quickest else 0)
    found = []
    for operation in operations:
        tried = rehearse(mcp, operation)
        if tried is not None and limit < tried.seconds < _WORTH_A_SECOND_TRY_S:  # one delay may be chance
            tried = rehearse(mcp, operation)
        if tried is not None and tried.seconds <= limit:
            found.append(tried)
            continue
        context.once(left_out)[f"{family}.{operation.name}"] = tried.seconds * 1000 if tried else None
        if (
            tried is None
            and context.transcript.needs_health_check
            and not context.device.health.answers(context.transport)
        ):
            break
    return found


def _methods(mcp: ClientSession) -> Iterator[Operation]:
    yield idle(mcp)
    for method, (capability, _, _) in LISTS.items():
        if mcp.declares(capability) and method not in (mcp.idle_method, "resources/templates/list"):
            yield Operation(method, method)
    with contextlib.suppress(Violation, SkipCheck):
        for resource in mcp.resources()[:1]:
            yield Operation("resources/read", "resources/read", {"uri": resource["uri"]})
    with contextlib.suppress(Violation, SkipCheck):
        plain = [p for p in mcp.prompts() if not any(a.get("required") for a in objects(p.get("arguments")))]
        for prompt in plain[:1]:
            yield Operation("prompts/get", "prompts/get", {"name": prompt["name"]})


def _tool_calls(context: CheckContext, mcp: ClientSession) -> Iterator[Operation]:
    for tool in _repeatable_tools(context, mcp):
        arguments = context.arguments(tool)
        if arguments is not None and dig(tool, "execution", "taskSupport") != "required":
            name = f"tools/call.{printable(tool['name'], 128)}"
            yield Operation(name, "tools/call", {"name": tool["name"], "arguments": arguments})


def may_repeat(context: CheckContext, tool: Json) -> bool:
    patterns = context.profile.perf.tools
    return patterns is None or any(fnmatchcase(tool["name"], pattern) for pattern in patterns)


def _repeatable_tools(context: CheckContext, mcp: ClientSession) -> list[Json]:
    tools = [tool for tool in _allowed_tools(mcp) if may_repeat(context, tool)]
    return sorted(tools, key=lambda tool: not is_marked_read_only(tool))


def _allowed_tools(mcp: ClientSession) -> list[Json]:
    try:
        return mcp.allowed_tools()
    except (Violation, SkipCheck):
        return []
