"""Tools are given arguments that break one constraint of their inputSchema."""

import pytest

from hil.arguments.generate import falls_back_to_real_host
from hil.arguments.near_misses import NearMiss, near_misses
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.plugin import requirement
from hil.wire.jsonrpc import dig
from suites.protocol.server.support.offerings import call, is_callable, some, success
from suites.support.checks import expect_none

pytestmark = pytest.mark.conformance

QUICK_MISSES = 12  # of one kind, for one tool
NOT_OBJECTS = {"a string": "mcp-hil", "an array": [7], "a number": 7}


@requirement("tools.validate-input")
@pytest.mark.parametrize("kind", ["type", "null", "missing", "size", "value"])
def test_bad_argument_is_refused(mcp: ClientSession, mcp_context: CheckContext, kind: str) -> None:
    expect_none(
        _finding(name, miss) for name, miss in _misses(mcp, mcp_context, kind) if _accepts(mcp, name, miss)
    )


@requirement("tools.validate-input")
def test_number_out_of_range_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    accepted: dict[object, list[str]] = {}
    for name, miss in _misses(mcp, mcp_context, "range", "overflow"):
        # A huge value goes only to a tool that has been seen to check its range.
        if (miss.kind == "range" or (name, miss.path) not in accepted) and _accepts(mcp, name, miss):
            accepted.setdefault((name, miss.path), []).append(_finding(name, miss))
    expect_none(finding for findings in accepted.values() for finding in findings)


@requirement("tools.validate-input")
def test_call_without_an_arguments_object_is_refused(mcp: ClientSession) -> None:
    needy = [
        tool["name"]
        for tool in mcp.allowed_tools()
        if is_callable(tool) and not falls_back_to_real_host(tool)
        if isinstance(required := dig(tool, "inputSchema", "required"), list)
        if any(dig(tool, "inputSchema", "properties", str(name), "default") is None for name in required)
    ]
    tries = {"no arguments member": None} | {f"{kind} for arguments": v for kind, v in NOT_OBJECTS.items()}
    expect_none(
        f"{name} accepted {' and '.join(accepted)}."
        for name in some(needy, "no allowed tool requires an argument: allow one that does")
        if (accepted := [what for what, value in tries.items() if success(call(mcp, name, value, what))])
    )


@requirement("tools.schema-enforced")
def test_harmless_breach_of_the_schema_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    misses = _misses(mcp, mcp_context, "harmless")
    expect_none(_finding(name, miss) for name, miss in misses if _accepts(mcp, name, miss))


@requirement("tools.input-error-kind")
def test_bad_value_is_a_tool_error(mcp: ClientSession, mcp_context: CheckContext) -> None:
    one_each = dict(_misses(mcp, mcp_context, "range", "size", "value"))
    outcomes = {name: call(mcp, name, miss.arguments, miss.label) for name, miss in one_each.items()}
    expect_none(
        f"{name} with {one_each[name].label} got {sent.summary}, not a result with isError."
        for name, sent in outcomes.items()
        if sent.refused
    )


def _misses(mcp: ClientSession, context: CheckContext, *kinds: str) -> list[tuple[str, NearMiss]]:
    mcp.allowed_tools()
    limit = None if context.settings.nightly else QUICK_MISSES
    chosen = [
        (name, miss)
        for name, misses in context.once(_all_misses).items()
        for miss in [miss for miss in misses if miss.kind in kinds][:limit]
    ]
    return some(chosen, "no allowed tool has such a constraint in its inputSchema: allow one that has")


def _all_misses(context: CheckContext) -> dict[str, list[NearMiss]]:
    mcp = context.connect()
    tools = [tool for tool in mcp.allowed_tools() if is_callable(tool)]
    context.release(mcp)
    return {
        tool["name"]: near_misses(tool, arguments)
        for tool in tools
        if (arguments := context.arguments(tool)) is not None
    }


def _accepts(mcp: ClientSession, name: str, miss: NearMiss) -> bool:
    return success(call(mcp, name, miss.arguments, miss.label)) is not None


def _finding(name: str, miss: NearMiss) -> str:
    return f"{name} accepted {miss.label}."
