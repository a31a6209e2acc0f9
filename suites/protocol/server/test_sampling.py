"""Sampling, as the device asks for it."""

import pytest

from hil.arguments.json_schema import schema_of
from hil.client.finding import Finding
from hil.client.reply import objects
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.asking import (
    REFUSALS,
    SAMPLING,
    AnswerResults,
    requests_seen,
    try_answers,
)
from suites.protocol.server.support.other_clients import expect_not_asked, with_sampling_tools
from suites.support.checks import expect, expect_none
from suites.support.full_client import SAMPLE

pytestmark = pytest.mark.conformance

PICTURE = {"type": "image", "data": "R0lGODlhAQABAAAAADs=", "mimeType": "image/gif"}
GOOD: dict[str, Json] = {
    "text": {"result": SAMPLE},
    "an image": {"result": SAMPLE | {"content": PICTURE, "stopReason": "endTurn"}},
}
MALFORMED: dict[str, Json] = {
    "an empty result": {"result": {}},
    "null as content": {"result": SAMPLE | {"content": None}},
    "a number as text": {"result": SAMPLE | {"content": {"type": "text", "text": 7}}},
}
WIDER_CONTEXT = ("thisServer", "allServers")


def _try_answers(context: CheckContext) -> AnswerResults:
    return try_answers(context, SAMPLING, GOOD | MALFORMED, REFUSALS)


@pytest.fixture
def plain(mcp_context: CheckContext) -> list[Json]:
    """The params sent to a client that declares sampling and nothing within it."""
    return objects([request.get("params") for request in requests_seen(mcp_context, SAMPLING)])


@pytest.fixture
def with_tools(mcp_context: CheckContext) -> list[Json]:
    """The params sent to a client that declares tools and context too."""
    if not (found := mcp_context.once(with_sampling_tools).params(SAMPLING)):
        raise SkipCheck(f"no allowed tool makes the device send {SAMPLING}: allow one that does")
    return found


@pytest.fixture
def tool_rounds(with_tools: list[Json]) -> list[Json]:
    found = [p for p in with_tools if any(_of(m, "tool_use") or _of(m, "tool_result") for m in _turns(p))]
    if not found:
        raise SkipCheck("no allowed tool makes the device use tools in sampling: allow one that does")
    return found


@requirement("sampling.capability")
def test_sampling_is_asked_for_only_if_declared(mcp_context: CheckContext) -> None:
    expect_not_asked(mcp_context, SAMPLING)


@requirement("sampling.answered")
def test_call_ends_once_a_sample_is_given(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(GOOD))


@requirement("sampling.refused")
def test_call_ends_when_refused(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(REFUSALS))


@requirement("sampling.validate-reply")
def test_call_ends_after_a_malformed_sample(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(MALFORMED))


@requirement("sampling.ignored")
def test_device_outlives_an_unanswered_request(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).ignored())


@requirement("sampling.tools-capability")
def test_tools_are_offered_only_if_declared(plain: list[Json]) -> None:
    expect_none(
        Finding(f"A sampling request has {member}, but the client did not declare sampling.tools.", params)
        for member in ("tools", "toolChoice")
        for params in plain
        if params.get(member)
    )


@requirement("sampling.context-capability")
def test_context_is_asked_for_only_if_declared(plain: list[Json]) -> None:
    finding = "A sampling request asks for context, but the client did not declare sampling.context."
    for params in plain:
        expect(params.get("includeContext") not in WIDER_CONTEXT, finding, params)


@requirement("sampling.context-avoided")
def test_context_is_not_asked_for(with_tools: list[Json]) -> None:
    finding = "A sampling request uses a deprecated value of includeContext."
    for params in with_tools:
        expect(params.get("includeContext") not in WIDER_CONTEXT, finding, params)


@requirement("sampling.tool-results-alone")
def test_tool_results_stand_alone(tool_rounds: list[Json]) -> None:
    for turn in (turn for params in tool_rounds for turn in _turns(params)):
        mixed = 0 < len(_of(turn, "tool_result")) < len(_blocks(turn))
        expect(not mixed, "A sampling message mixes tool results with other content.", turn)


@requirement("sampling.tool-results-match")
def test_tool_results_match_their_uses(tool_rounds: list[Json]) -> None:
    findings = []
    for turns in map(_turns, tool_rounds):
        for earlier, later in zip([{}, *turns], [*turns, {}], strict=True):
            uses = {str(block.get("id")) for block in _of(earlier, "tool_use")}
            results = {str(block.get("toolUseId")) for block in _of(later, "tool_result")}
            if uses - results:
                findings.append(Finding("A tool use has no result in the next message.", earlier, later))
            if results - uses:
                findings.append(
                    Finding("A tool result names no tool use of the message before it.", earlier, later)
                )
            if results and later.get("role") != "user":
                findings.append(
                    Finding("Tool results are in a message whose role is not user.", earlier, later)
                )
    expect_none(findings)


@requirement("sampling.tool-result-conforms")
def test_tool_results_fit_their_schema(tool_rounds: list[Json]) -> None:
    findings = []
    for params in tool_rounds:
        schemas = {str(tool.get("name")): tool.get("outputSchema") for tool in objects(params.get("tools"))}
        names = {
            str(use.get("id")): str(use.get("name")) for m in _turns(params) for use in _of(m, "tool_use")
        }
        for result in (block for turn in _turns(params) for block in _of(turn, "tool_result")):
            name, value = names.get(str(result.get("toolUseId")), ""), result.get("structuredContent")
            if value is None or result.get("isError") or not isinstance(schema := schemas.get(name), dict):
                continue
            if schema_of(schema).accepts(value) is False:
                text = f"The structuredContent for {name} does not fit its outputSchema."
                findings.append(Finding(text, result))
    expect_none(findings)


def _turns(params: Json) -> list[Json]:
    return objects(params.get("messages"))


def _blocks(turn: Json) -> list[Json]:
    content = dig(turn, "content")
    return objects(content if isinstance(content, list) else [content])


def _of(turn: Json, kind: str) -> list[Json]:
    return [block for block in _blocks(turn) if block.get("type") == kind]
