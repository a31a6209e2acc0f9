"""Calling tools, and the two kinds of error."""

import pytest

from hil.arguments.generate import falls_back_to_real_host
from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.client.tool_policy import NO_SUCH_TOOL, allow_options, is_marked_read_only, looks_destructive
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.text import printable
from hil.wire.jsonrpc import INVALID_REQUEST, Json, dig
from hil.wire.stateless import MISSING_CAPABILITY
from suites.protocol.server.stateless.support.task_runs import runs
from suites.protocol.server.support.offerings import (
    URL_ELICITATION_REQUIRED,
    call,
    doubts_our_arguments,
    require_a_reached_tool,
    require_a_working_tool,
    success,
    unreached_tools,
    was_not_found,
)
from suites.support.checks import expect_none, some
from suites.support.tool_effect import Effect
from suites.support.tool_survey import SLOW_S, all_were_tried, effects

pytestmark = pytest.mark.conformance

NONE_REPEATABLE = "no allowed tool succeeds quickly and by itself: allow one that does"


@requirement("tools.call")
def test_listed_tools_can_be_called(mcp: ClientSession, mcp_context: CheckContext) -> None:
    tried = some(effects(mcp_context), "no allowed tool has arguments that we can build: give some as hints")
    findings = [Finding(f"{e.name}: {e.failure}", e) for e in tried if e.reply is None and not e.broke]
    if lost := [effect for effect in tried if was_not_found(effect)]:
        listed = [tool["name"] for tool in mcp.listing_now("tools/list")]
        findings += [
            Finding(f"{e.name} is listed, but a call does not find it.", e) for e in lost if e.name in listed
        ]
    findings += [
        Finding(f"No allowed tool takes valid arguments: {effect.name} got {effect.reply.summary}.", effect)
        for effect in unreached_tools(mcp_context)
        if effect.reply and effect not in lost and not doubts_our_arguments(effect)
    ]
    expect_none(findings)
    for effect in tried:
        if effect.reply is None:
            raise CheckPrevented(f"the reply of {effect.name} cannot be read", blocked_by=effect.broke)
    if not all_were_tried(mcp_context):
        raise CheckPrevented("the device went down too often for every tool to be called")
    require_a_working_tool(mcp_context)
    if not mcp_context.device.firmware:  # ours has tools that are meant to fail
        mcp_context.data["failing_tools"] = _failing(tried)


def _failing(tried: list[Effect]) -> list[str]:
    """With what each said. That is legal, but it leaves the tool all but untested."""
    return [
        f'{printable(effect.name, 64)} ("{printable(reply.words, 60)}")'
        for effect in tried
        if (reply := effect.reply) and reply.refused and not reply.needs_input
        if dig(reply.message, "error", "code") not in (URL_ELICITATION_REQUIRED, MISSING_CAPABILITY)
    ]


@requirement("tools.unknown-tool")
def test_unknown_tool_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    listed = [tool["name"] for tool in mcp.tools()]
    assert not success(call(mcp, NO_SUCH_TOOL, {}, "no arguments")), "A tool that does not exist succeeded."
    if any(map(mcp.may_call, listed)):
        calls = [(name, e) for e in _repeatable(mcp_context)[:1] for name in (f"{e.name}_hil", e.name[:-1])]
        expect_none(
            f"{name} is not listed, but a call of it succeeded."
            for name, effect in calls
            if _may_misspell(mcp, name) and success(call(mcp, name, effect.arguments, "arguments"))
        )


@requirement("tools.name-case")
def test_letter_case_of_a_tool_name_matters(mcp: ClientSession, mcp_context: CheckContext) -> None:
    repeatable = some(_repeatable(mcp_context), NONE_REPEATABLE)
    usable = [effect for effect in repeatable if _may_misspell(mcp, effect.name.swapcase())]
    option = allow_options(
        [each.name.swapcase() for each in repeatable if not looks_destructive(each.tool)][:1]
    )
    effect = some(usable, f"no tool is allowed in the other letter case too{option and f': add {option}'}")[0]
    if success(call(mcp, NO_SUCH_TOOL, effect.arguments, "arguments")):
        raise CheckPrevented(blocked_by="tools.unknown-tool")
    other = effect.name.swapcase()
    assert not success(call(mcp, other, effect.arguments, "arguments")), (
        f"{other} was taken for a listed tool."
    )


@requirement("tools.arguments-optional")
def test_what_is_optional_may_be_left_out(mcp: ClientSession, mcp_context: CheckContext) -> None:
    mcp.tools()
    usable = [effect for effect in _repeatable(mcp_context) if not falls_back_to_real_host(effect.tool)]
    tries: list[tuple[Effect, Json | None, str]] = [
        (effect, None, "the arguments member") for effect in usable if not effect.arguments
    ]
    tries += [
        (effect, fewer, ", ".join(sorted(effect.arguments.keys() - fewer.keys())))
        for effect in usable
        if (fewer := _without_defaults(effect)) != effect.arguments
    ]
    expect_none(
        Finding(f"{effect.name} is refused without {what}, which is optional.", sent)
        for effect, arguments, what in some(tries, "no allowed tool has anything optional")
        if not success(sent := call(mcp, effect.name, arguments, f"no {what}"))
        and success(call(mcp, effect.name, effect.arguments, "valid arguments"))
    )


@requirement("tools.execution-error")
def test_failure_inside_a_tool_is_a_result(mcp_context: CheckContext) -> None:
    require_a_reached_tool(mcp_context)
    fitting = [None, MISSING_CAPABILITY if mcp_context.stateless else URL_ELICITATION_REQUIRED]
    if any(effect.succeeded for effect in effects(mcp_context)):
        fitting.append(INVALID_REQUEST)  # one tool may be impossible here, as with no way to ask the client
    failed = [
        (e, e.reply) for e in effects(mcp_context) if e.reply and e.reply.refused and not was_not_found(e)
    ]
    expect_none(
        Finding(f"{effect.name} failed on valid arguments with {reply.summary}, not with isError.", reply)
        for effect, reply in some(failed, "no allowed tool fails on valid arguments")
        if reply.error_code not in fitting and not doubts_our_arguments(effect)
        if not _works_as_a_task(mcp_context, effect)
    )


def _works_as_a_task(context: CheckContext, effect: Effect) -> bool:
    """The error that such a tool has for a client without the extension is for async.required-error."""
    try:
        tasks = runs(context) if context.stateless else []
    except SkipCheck:
        return False
    ends = [run.last for run in tasks if run.plain is effect]
    return any(end.get("status") == "completed" and not dig(end, "result", "isError") for end in ends)


def _repeatable(context: CheckContext) -> list[Effect]:
    """The calls that succeed quickly and ask nothing of the client, read-only ones first."""
    quick = [effect for effect in effects(context) if effect.succeeded and effect.seconds < SLOW_S]
    alone = [effect for effect in quick if not any("id" in message for message in effect.messages)]
    return sorted(alone, key=lambda effect: not is_marked_read_only(effect.tool))


def _may_misspell(mcp: ClientSession, spelling: str) -> bool:
    """The spelling is allowed too, and a sloppy comparison could take it for no tool that is not."""
    listed = [tool["name"] for tool in mcp.tools()]
    lower = spelling.lower()
    alike = [other for other in listed if other.lower().startswith(lower) or lower.startswith(other.lower())]
    return spelling not in listed and all(map(mcp.may_call, [spelling, *alike]))


def _without_defaults(effect: Effect) -> Json:
    schema = effect.tool.get("inputSchema")
    return {
        name: value
        for name, value in effect.arguments.items()
        if name in (dig(schema, "required") or ()) or value != dig(schema, "properties", name, "default")
    }
