"""The list of tools: names and schemas."""

import re

import pytest

from hil.arguments.json_schema import schema_of
from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.plugin import requirement
from hil.wire.jsonrpc import dig
from suites.protocol.server.support.offerings import sharing_a_name, unannounced_changes, undeclared_items
from suites.support.checks import expect_none, requires, some

pytestmark = pytest.mark.conformance


@requirement("tools.capability")
def test_tools_are_declared(mcp: ClientSession) -> None:
    assert not undeclared_items(mcp, "tools/list"), "It lists tools, but does not declare the capability."


@requirement("tools.list")
@requires("tools")
def test_tools_are_listed(mcp: ClientSession) -> None:
    reply = mcp.request("tools/list")
    assert not reply.is_error, f"tools/list got {reply.summary}."


@requirement("tools.input-schema")
def test_input_schemas_are_valid(mcp: ClientSession) -> None:
    expect_none(_schema_flaws(mcp, "inputSchema"))


@requirement("tools.output-schema")
def test_output_schemas_are_valid(mcp: ClientSession) -> None:
    expect_none(_schema_flaws(mcp, "outputSchema"))


@requirement("tools.required-declared")
def test_required_arguments_are_described(mcp: ClientSession) -> None:
    elsewhere = {"$ref", "allOf", "anyOf", "oneOf", "patternProperties"}
    expect_none(
        Finding(f"{tool['name']} requires {name}, which is not among its properties.", tool)
        for tool in mcp.tools()
        if isinstance(required := dig(tool, "inputSchema", "required"), list)
        and elsewhere.isdisjoint(tool["inputSchema"])
        for name in required
        if isinstance(name, str) and dig(tool, "inputSchema", "properties", name) is None
    )


@requirement("tools.unique-names")
def test_tool_names_are_unique(mcp: ClientSession) -> None:
    pairs = sharing_a_name(mcp, "tools/list")
    expect_none(Finding(f"Two tools are named {one.get('name')}.", one, other) for one, other in pairs)


@requirement("tools.name-length")
def test_tool_names_are_short(mcp: ClientSession) -> None:
    expect_none(
        Finding(f"The name {name[:40]!r} has {len(name)} characters.", tool)
        for tool in mcp.tools()
        if not 0 < len(name := tool["name"]) <= 128
    )


@requirement("tools.name-characters")
def test_tool_names_are_plain(mcp: ClientSession) -> None:
    expect_none(
        Finding(f"The name {tool['name']!r} holds {odd[0]!r}.", tool)
        for tool in mcp.tools()
        if (odd := re.search(r"[^A-Za-z0-9_.-]", tool["name"]))
    )


@requirement("tools.list-changed")
def test_changed_tool_list_is_announced(mcp: ClientSession, mcp_context: CheckContext) -> None:
    expect_none(unannounced_changes(mcp_context, mcp, "tools/list"))


def _schema_flaws(mcp: ClientSession, member: str) -> list[str]:
    tools = [tool for tool in mcp.tools() if isinstance(tool.get(member), dict)]
    return [
        Finding(f"The {member} of {tool['name']} is not valid: {flaw}.", tool)
        for tool in some(tools, f"no tool has an {member}")
        if (flaw := schema_of(tool[member]).flaw(any_draft=mcp.revision < "2025-11-25"))
    ]
