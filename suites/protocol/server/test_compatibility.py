"""Tools and replies that are legal, but that real clients and model APIs refuse."""

import itertools
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply, objects
from hil.client.session import ClientSession
from hil.client.transcript import Entry
from hil.device.context import CheckContext
from hil.errors import Violation
from hil.plugin import requirement
from hil.text import printable
from hil.wire.clients import lowest_limit
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support import tool_obstacles
from suites.protocol.server.support.probing import NO_SUCH_METHOD, before_handshake, fresh_request, probe
from suites.support.checks import expect_none
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance

MAX_FINDINGS = 500
ENVELOPE = ("jsonrpc", "id", "result", "error")
CAPABILITY_MEMBERS = {
    "tools": ("listChanged",),
    "prompts": ("listChanged",),
    "resources": ("listChanged", "subscribe"),
}


def _about(tool: Json, obstacle: str, reply: Reply | None = None) -> Finding:
    name = f'"{printable(tool["name"], 130)}"'
    request = SimpleNamespace(traffic=[Entry(0, "sent", f"tools/list, of whose result {name} is shown")])
    return Finding(f"The tool {name} {obstacle}.", *([reply] if reply else [request, tool]))


def _expect_no(obstacles: Callable[[Json], Iterator[str]], mcp: ClientSession) -> None:
    findings = (_about(tool, obstacle) for tool in mcp.tools() for obstacle in obstacles(tool))
    expect_none(itertools.islice(findings, MAX_FINDINGS))


@requirement("compat.name-characters")
def test_clients_take_the_characters_of_tool_names(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.name_characters, mcp)


@requirement("compat.name-length")
def test_clients_take_the_length_of_tool_names(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.name_length, mcp)


@requirement("compat.descriptions")
def test_clients_take_the_descriptions(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.description, mcp)


@requirement("compat.argument-names")
def test_clients_take_the_argument_names(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.argument_names, mcp)


@requirement("compat.argument-types")
def test_arguments_have_types(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.argument_types, mcp)


@requirement("compat.array-items")
def test_arrays_have_items(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.array_items, mcp)


@requirement("compat.plain-root")
def test_input_schemas_have_a_plain_root(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.root, mcp)


@requirement("compat.object-properties")
def test_objects_have_properties(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.object_properties, mcp)


@requirement("compat.enum-values")
def test_enums_hold_strings(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.enum_values, mcp)


@requirement("compat.schema-keywords")
def test_clients_take_the_schema_keywords(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.keywords, mcp)


@requirement("compat.patterns")
def test_clients_take_the_patterns(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.patterns, mcp)


@requirement("compat.output-schema")
def test_clients_can_compile_the_output_schemas(mcp: ClientSession) -> None:
    _expect_no(tool_obstacles.output_schema, mcp)


@requirement("compat.first-page")
def test_all_tools_are_on_the_first_page(mcp: ClientSession) -> None:
    mcp.require("tools")
    first, *later = ([*objects(page.get("tools"))] for page in mcp.pages("tools/list"))
    early = [tool.get("name") for tool in first]
    findings = (
        _about(tool, "is past the first page of tools/list: send all tools in one page")
        for tool in itertools.chain(*later)
        if isinstance(tool.get("name"), str) and tool["name"] not in early
    )
    expect_none(itertools.islice(findings, MAX_FINDINGS))


@requirement("compat.tool-count")
def test_clients_take_the_number_of_tools(mcp: ClientSession) -> None:
    count, limit = len(mcp.tools()), lowest_limit("compat.tool-count")
    assert count <= limit, f"The device lists {count} tools: merge or drop some, to come under {limit}."


@requirement("compat.result-size")
def test_clients_take_the_size_of_results(mcp_context: CheckContext) -> None:
    limit = lowest_limit("compat.result-size")
    expect_none(
        _about(effect.tool, f"returned {size} characters of text: return {limit} at most", effect.reply)
        for effect in effects(mcp_context)
        if effect.reply and (size := _text_size(effect.reply.message)) > limit
    )


@requirement("compat.start-time")
def test_clients_do_not_give_up_on_the_start(mcp_context: CheckContext) -> None:
    limit = lowest_limit("compat.start-time")
    for _ in range(2):  # once may be chance, or a rate limit
        started = time.monotonic()
        mcp = mcp_context.connect()
        if mcp.declares("tools"):
            mcp.probe(fresh_request("tools/list"))
        first_time = sum(mcp.transport.endpoint.observed.first_reply_s.values())
        if (seconds := round(max(time.monotonic() - started, first_time), 1)) <= limit:
            return
        mcp_context.release(mcp)
    finding = f"The handshake and tools/list took {seconds} s: do slow work at boot, or in a tool."
    raise Violation(Finding(finding, *mcp.history))


@requirement("compat.envelope-members")
def test_responses_have_no_other_members(mcp_context: CheckContext) -> None:
    mcp = before_handshake(mcp_context)
    replies = [mcp.initialize(mcp_context.revision)]
    replies += [mcp.request("tools/list")] if mcp.declares("tools") else []
    replies += probe(mcp, fresh_request(NO_SUCH_METHOD)).replies
    expect_none(
        Finding(f'{what} has the member "{printable(name, 40)}" beside its id: leave it out.', reply)
        for reply in replies
        for what in ["An error" if reply.is_error else f"The reply to {reply.method}"]
        for name in reply.message
        if name not in ENVELOPE
    )


@requirement("compat.capability-members")
def test_capabilities_have_no_other_members(mcp: ClientSession) -> None:
    expect_none(
        Finding(
            f'The capability {kind} has the member "{printable(name, 40)}": leave it out.', mcp.capabilities
        )
        for kind, known in CAPABILITY_MEMBERS.items()
        if isinstance(members := mcp.capabilities.get(kind), dict)
        for name in members
        if name not in known
    )


def _text_size(response: Json) -> int:
    blocks = objects(dig(response, "result", "content"))
    texts = (block.get("text") or dig(block, "resource", "text") for block in blocks)
    return sum(len(text) for text in texts if isinstance(text, str))
