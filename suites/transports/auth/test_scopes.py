"""A valid token that lacks a scope."""

from dataclasses import replace

import pytest

from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.transports.http.client import merge_headers
from suites.support.checks import expect_none
from suites.transports.auth.support.discovery import bearer_challenge, require_oauth
from suites.transports.auth.support.guard import (
    MARKS,
    Answer,
    bearing,
    first_refusal,
    further_token,
    handshake,
    offer,
)

pytestmark = MARKS


def _refusal(context: CheckContext, kind: str = "under_scoped") -> Answer | None:
    """The first one that this token meets. A server may want the scope for a few requests only."""
    headers = bearing(context, further_token(context, kind))
    answer = offer(context, headers)
    if (bearer_challenge(answer) or {}).get("error") == "insufficient_scope":
        return answer
    # Any other refusal may only mean that the session is someone else's, so it gets one of its own.
    if not (answer := handshake(context, headers)).served:
        return answer
    mcp = context.open()
    mcp.transport.endpoint = replace(
        mcp.transport.endpoint, headers=merge_headers(mcp.transport.endpoint.headers, headers)
    )
    mcp.initialize(context.revision)
    return first_refusal(context, mcp, {})


def _skip_if_no_scope_is_needed(context: CheckContext, answer: Answer | None) -> None:
    if answer is None and context.device.policy.forbidden:
        raise SkipCheck("nothing that is allowed needs the missing scope: allow a tool that does")


def _expect_403(context: CheckContext, answer: Answer | None) -> None:
    _skip_if_no_scope_is_needed(context, answer)
    assert answer is not None, "A token without the needed scope is served."
    assert answer.status == 403, f"A token without the needed scope got {answer}, not 403."


def _challenge(context: CheckContext, answer: Answer | None) -> dict[str, str] | None:
    require_oauth(context)
    if answer is None or answer.status != 403:
        _skip_if_no_scope_is_needed(context, answer)
        raise CheckPrevented(blocked_by="auth.insufficient-scope")
    return bearer_challenge(answer)


@requirement("auth.insufficient-scope")
@pytest.mark.mcp_firmware("mcp_server:scopes")
def test_under_scoped_token_gets_403(mcp_context: CheckContext) -> None:
    _expect_403(mcp_context, mcp_context.once(_refusal))


@requirement("auth.insufficient-scope")
@pytest.mark.parametrize("kind", ["under_scoped", "no_scope"])
def test_scope_claim_is_checked(mcp_context: CheckContext, kind: str) -> None:
    further_token(mcp_context, "no_scope")  # with any other issuer, the check above has said it all
    _expect_403(mcp_context, _refusal(mcp_context, kind))


@requirement("auth.scope-challenge")
def test_403_says_what_is_missing(mcp_context: CheckContext) -> None:
    challenge = _challenge(mcp_context, mcp_context.once(_refusal))
    assert challenge is not None, "The 403 has no Bearer challenge in WWW-Authenticate."
    present = {
        'error="insufficient_scope"': challenge.get("error") == "insufficient_scope",
        "scope": challenge.get("scope"),
        "resource_metadata": challenge.get("resource_metadata"),
    }
    expect_none(f"The challenge of the 403 lacks {name}." for name, there in present.items() if not there)


@requirement("auth.scope-consistent")
def test_the_same_scopes_are_named_each_time(mcp_context: CheckContext) -> None:
    challenges = [
        _challenge(mcp_context, each) for each in (mcp_context.once(_refusal), _refusal(mcp_context))
    ]
    first, second = (set((challenge or {}).get("scope", "").split()) for challenge in challenges)
    if not first and not second:
        raise CheckPrevented(blocked_by="auth.scope-challenge")
    assert first == second, "The same request was challenged with different scopes."
