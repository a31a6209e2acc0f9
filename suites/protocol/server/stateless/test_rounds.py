"""Multi round-trip requests. The shape of each round is left to the rules."""

import pytest

from hil.client.finding import Finding
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from suites.protocol.server.stateless.support.basics import stateless
from suites.protocol.server.stateless.support.rounds import (
    Round,
    altered,
    askers,
    begin,
    first_rounds,
    with_state,
)
from suites.support.checks import expect_none
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect
from suites.support.variations import slightly_changed

pytestmark = pytest.mark.conformance

ABANDONED = 20  # more than firmware has slots for
UNASKED = {"mcp-hil-unasked": {"action": "accept", "content": {"a": "b"}}}


@requirement("mrtr.completes")
def test_call_ends_once_it_has_its_input(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"{effect.name} asks the same again, round after round, though it is answered.", effect)
        for effect in askers(mcp_context)
        if effect.reply and effect.reply.needs_input
        if len(asked := [each["id"] for each in effect.messages if "id" in each]) > 2 * len(set(asked))
    )


@requirement("mrtr.any-connection")
def test_retry_works_on_another_connection(mcp_context: CheckContext) -> None:
    rounds, other = first_rounds(mcp_context), stateless(full_client(mcp_context))
    expect_none(
        Finding(f"On another connection, the retry of {each.effect.name} got {reply.summary}.", reply)
        for each in rounds
        if not each.took_input(reply := each.retry(each.responses, on=other)) and _works(each)
    )


@requirement("mrtr.abandoned")
def test_abandoned_rounds_hold_up_nothing(mcp_context: CheckContext) -> None:
    first = first_rounds(mcp_context)[0]
    for _ in range(ABANDONED):
        begin(first.mcp, first.effect)
    reply = first.mcp.call_tool(first.effect.name, first.effect.arguments)
    assert not reply.refused, f"After calls that were never retried, {first.effect.name} got {reply.summary}."


@requirement("mrtr.state-verified")
def test_altered_state_is_refused(mcp_context: CheckContext) -> None:
    expect_none(
        f"{each.effect.name} goes on with a requestState that was altered."
        for each, state in with_state(mcp_context)
        if not _verifies(each, state)
    )


@requirement("mrtr.state-bound")
def test_state_of_another_request_is_refused(mcp_context: CheckContext) -> None:
    guarded = [each for each, state in with_state(mcp_context) if _verifies(each, state)]
    tried, findings = False, []
    if not guarded:
        raise CheckPrevented(blocked_by="mrtr.state-verified")
    for each in guarded:
        others = [other.effect for other in guarded if other is not each][:1]
        if changed := slightly_changed(each.effect.tool, each.effect.arguments):
            others.append(Effect(each.effect.tool, changed))
        for other in others:
            own, foreign = begin(each.mcp, each.effect), begin(each.mcp, other)
            if own and foreign and foreign.state:
                tried = True
                if own.took_input(own.retry(own.responses, state=foreign.state)):
                    text = f"{each.effect.name} goes on with the requestState of another call."
                    findings.append(Finding(text))
    if not tried:
        raise SkipCheck("only one allowed call gives a requestState: allow another")
    expect_none(findings)


@requirement("mrtr.validate-responses")
@pytest.mark.parametrize("whole", [True, False], ids=["inputResponses", "one-response"])
def test_malformed_responses_are_no_answer(mcp_context: CheckContext, whole: bool) -> None:
    findings = []
    for each in first_rounds(mcp_context):
        reply = each.retry("yes" if whole else dict.fromkeys(each.responses, 7))
        if each.took_input(reply) and _needs_its_input(each):
            findings.append(Finding(f"{each.effect.name} goes on with a response that is no object.", reply))
    expect_none(findings)


@requirement("mrtr.extra-ignored")
def test_response_that_was_not_asked_for_is_ignored(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"With one response too many, {each.effect.name} got {reply.summary}.", reply)
        for each in first_rounds(mcp_context)
        if not each.took_input(reply := each.retry(each.responses | UNASKED)) and _works(each)
    )


@requirement("mrtr.asks-again")
def test_missing_input_is_asked_for_again(mcp_context: CheckContext) -> None:
    expect_none(
        f"A retry of {each.effect.name} without the input got {reply.summary}, and was not asked again."
        for each in first_rounds(mcp_context)
        if (reply := each.retry({})).refused and not reply.needs_input
    )


def _verifies(each: Round, state: str) -> bool:
    return not any(each.took_input(each.retry(each.responses, state=other)) for other in altered(state))


def _works(each: Round) -> bool:
    """Whether a retry with nothing amiss does."""
    again = begin(each.mcp, each.effect)
    return again is not None and again.took_input(again.retry(again.responses))


def _needs_its_input(each: Round) -> bool:
    again = begin(each.mcp, each.effect)
    return again is not None and not again.took_input(again.retry({}))
