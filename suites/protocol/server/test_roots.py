"""Roots, as the device asks for them."""

import pytest

from hil.client.finding import Finding
from hil.device.context import CheckContext
from hil.errors import Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import Json
from suites.protocol.server.support.asking import (
    REFUSALS,
    ROOTS_CHANGED,
    ROOTS_LIST,
    AnswerResults,
    try_answers,
)
from suites.protocol.server.support.other_clients import expect_not_asked
from suites.support.checks import expect_none
from suites.support.full_client import ROOTS, full_client

pytestmark = pytest.mark.conformance

GOOD: dict[str, Json] = {
    "one root": {"result": ROOTS},
    "many roots without names": {"result": {"roots": [{"uri": f"file:///mcp-hil/{n}"} for n in range(20)]}},
}
NONE: dict[str, Json] = {"an empty list": {"result": {"roots": []}}}
MALFORMED: dict[str, Json] = {
    "a result without roots": {"result": {}},
    "a root without a URI": {"result": {"roots": [{"name": 7}]}},
}


def _try_answers(context: CheckContext) -> AnswerResults:
    return try_answers(context, ROOTS_LIST, GOOD | MALFORMED, NONE | REFUSALS)


@requirement("roots.capability")
def test_roots_are_asked_for_only_if_declared(mcp_context: CheckContext) -> None:
    expect_not_asked(mcp_context, ROOTS_LIST)


@requirement("roots.answered")
def test_call_ends_once_roots_are_given_or_refused(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(GOOD, REFUSALS))


@requirement("roots.unavailable")
def test_call_ends_without_usable_roots(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(NONE, MALFORMED))


@requirement("roots.ignored")
def test_device_outlives_an_unanswered_request(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).ignored())


@requirement("roots.list-changed")
def test_change_of_roots_is_taken(mcp_context: CheckContext) -> None:
    mcp = full_client(mcp_context)
    sent = mcp.settle(mcp.notify(ROOTS_CHANGED))
    # Firmware that answers or turns down every notification that it does not know has checks of its own.
    if sent.refused and not mcp.settle(mcp.notify("notifications/mcp-hil/unknown")).refused:
        raise Violation(Finding(f"{ROOTS_CHANGED} was refused with {sent.summary}.", sent))
    reply = mcp.request(mcp.carrier)
    assert not reply.is_error, f"After {ROOTS_CHANGED}, {mcp.idle_method} got {reply.summary}."
