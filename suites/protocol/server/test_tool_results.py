"""What tools return. The rule schema.result checks the shape of each content block."""

import time
from collections.abc import Callable, Iterator

import pytest

from hil.arguments.json_schema import schema_of
from hil.arguments.reserved_hosts import last_word
from hil.client.finding import Finding
from hil.client.reply import Reply, objects
from hil.client.rules.tool_results import misfits
from hil.client.session import ClientSession
from hil.client.tool_policy import is_marked_read_only
from hil.device.context import CheckContext
from hil.plugin import requirement
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from suites.protocol.server.support.media import mime_findings
from suites.protocol.server.support.offerings import ask, call, success
from suites.support.checks import expect, expect_none, some
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect
from suites.support.tool_survey import SLOW_S, effects
from suites.support.variations import small_ranges

pytestmark = pytest.mark.conformance

NO_TYPED_TOOL = "no allowed tool with an outputSchema succeeds: allow one that does"
QUICK_SWEEP_S, NIGHTLY_SWEEP_S = 5, 120  # after this long, no further range is begun
MAX_LINKS = 8
SIZE_WORDS = ("bytes", "size", "length", "len", "chars", "characters", "count", "n")
# Just past the sizes that buffers tend to have. An echo must also fit the smallest limit on a request.
REPLY_SIZES = (300, 1100, 2100, 4200, 8300, 16500, 32768)
ECHO_SIZES = (300, 1100, 3000)


@requirement("tools.structured-conforms")
def test_structured_content_fits_the_output_schema(mcp_context: CheckContext) -> None:
    typed = [
        (tool, result) for tool, result in _results(mcp_context) if isinstance(tool.get("outputSchema"), dict)
    ]
    expect_none(
        Finding(text, result)
        for tool, result in some(typed, NO_TYPED_TOOL)
        for text in misfits(tool["name"], tool["outputSchema"], result, mcp_context.revision)
    )


@requirement("tools.structured-conforms")
def test_every_value_of_a_small_range_gives_a_fitting_result(mcp_context: CheckContext) -> None:
    """At nightly effort, tools without an outputSchema get every value too, for the other rules."""
    nightly = mcp_context.settings.nightly
    quick = [e for e in effects(mcp_context) if e.reply and not e.failure and e.seconds < SLOW_S]
    sweeps = [
        (effect, calls)
        for effect in quick
        if nightly or isinstance(effect.tool.get("outputSchema"), dict)
        for calls in small_ranges(effect.tool, effect.arguments)
    ]
    sweeps.sort(key=lambda sweep: len(sweep[1]))
    some(sweeps, "no allowed tool has an outputSchema, and an enum or a small range: allow one that has")
    mcp, findings = full_client(mcp_context), dict[str, Finding]()
    deadline = time.monotonic() + (NIGHTLY_SWEEP_S if nightly else QUICK_SWEEP_S)
    for effect, calls in sweeps:
        schema = effect.tool.get("outputSchema")
        for arguments in calls if time.monotonic() < deadline else ():
            reply = success(call(mcp, effect.name, arguments, "valid arguments"))
            if reply and isinstance(schema, dict):
                for text in misfits(effect.name, schema, reply.result, mcp.revision):
                    findings.setdefault(text, Finding(text, reply))
    expect_none(findings.values())


@requirement("tools.structured-as-text")
def test_structured_content_is_also_text(mcp_context: CheckContext) -> None:
    structured = [(tool, result) for tool, result in _results(mcp_context) if result.get("structuredContent")]
    expect_none(
        Finding(f"No text block of {tool['name']} holds its structuredContent as JSON.", result)
        for tool, result in some(structured, "no allowed tool returns structuredContent")
        if result["structuredContent"] not in [_as_json(block) for block in objects(result.get("content"))]
    )


@requirement("tools.mime-type")
def test_media_in_results_have_a_mime_type(mcp_context: CheckContext) -> None:
    expect_none(mime_findings(_blocks(mcp_context, "image", "audio")))


@requirement("tools.embedded-capability")
def test_embedding_resources_is_declared(mcp: ClientSession, mcp_context: CheckContext) -> None:
    name, block = _blocks(mcp_context, "resource")[0]
    expect(mcp.declares("resources"), f"{name} embeds a resource, but resources are not declared.", block)


@requirement("tools.link-readable")
def test_resource_links_can_be_read(mcp: ClientSession, mcp_context: CheckContext) -> None:
    mcp.tools()
    linking = {name for name, _ in _blocks(mcp_context, "resource_link")}
    findings = []
    for effect in (effect for effect in effects(mcp_context) if effect.name in linking):
        # Called again, as a link may hold only in the session that got it.
        reply = success(call(mcp, effect.name, effect.arguments, "valid arguments"))
        blocks = objects(reply.result.get("content")) if reply else []
        uris = [str(block.get("uri")) for block in blocks if block.get("type") == "resource_link"]
        for uri in [uri for uri in uris if not uri.lower().startswith(("http:", "https:"))][:MAX_LINKS]:
            if not success(sent := ask(mcp, "resources/read", {"uri": uri}, f"A link from {effect.name}")):
                findings.append(Finding(f"Reading a resource link from {effect.name} got {sent.summary}."))
    expect_none(findings)


@requirement("tools.output-complete")
def test_large_output_is_whole_or_an_error(mcp: ClientSession, mcp_context: CheckContext) -> None:
    mcp.tools()
    sized = [
        (effect, name, sizes, value_for)
        for effect in effects(mcp_context)
        if effect.succeeded and effect.seconds < SLOW_S
        for name, sizes, value_for in _size_arguments(effect)
        if _grows(mcp, effect, name, value_for)
    ]
    findings = []
    for effect, name, sizes, value_for in some(
        sized, "no allowed tool returns as much text as it is asked for"
    ):
        for size in sizes:
            reply = _call_with(mcp, effect, {name: value_for(size)})
            if reply is not None and len(reply.text) < size:
                what = "less" if reply.text else "no text"
                text = f"{effect.name} was to return {size} characters, but succeeded with {what}."
                findings.append(Finding(text, reply))
                break
    expect_none(findings)


def _size_arguments(effect: Effect) -> Iterator[tuple[str, tuple[int, ...], Callable[[int], object]]]:
    """The arguments that may set the size of the result: a count, or a text to be echoed."""
    harmless = is_marked_read_only(effect.tool) or "echo" in effect.name.lower()
    for name, value in effect.arguments.items():
        word = last_word(name)
        if type(value) is int and word in SIZE_WORDS and (harmless or word != "count"):
            yield name, REPLY_SIZES, int
        elif value == "a" and harmless:
            yield name, ECHO_SIZES, lambda size: "a" * size


def _grows(mcp: ClientSession, effect: Effect, name: str, value_for: Callable[[int], object]) -> bool:
    """Whether each unit more of the argument gives one character more."""
    small, large = (_call_with(mcp, effect, {name: value_for(size)}) for size in (20, 70))
    return small is not None and large is not None and 50 <= len(large.text) - len(small.text) <= 52


def _call_with(mcp: ClientSession, effect: Effect, changed: Json) -> Reply | None:
    """None if the schema or the device refuses."""
    arguments = effect.arguments | changed
    if not schema_of(effect.tool["inputSchema"]).accepts(arguments):
        return None
    return success(call(mcp, effect.name, arguments, "a large result"))


def _results(context: CheckContext) -> list[tuple[Json, Json]]:
    return [
        (effect.tool, effect.reply.result) for effect in effects(context) if effect.reply and effect.succeeded
    ]


def _blocks(context: CheckContext, *types: str) -> list[tuple[str, Json]]:
    blocks = [
        (tool["name"], block)
        for tool, result in _results(context)
        for block in objects(result.get("content"))
        if block.get("type") in types
    ]
    return some(blocks, f"no allowed tool returns a block of type {' or '.join(types)}")


def _as_json(block: Json) -> object:
    return jsonrpc.decode(str(block.get("text")).encode(errors="replace")).value
