"""Agreeing on a revision and on capabilities."""

import re

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import CLIENT_INFO, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE
from suites.protocol.server.support.probing import (
    before_handshake,
    expect_served,
    expect_served_or_refused,
    fresh_request,
    probe,
)
from suites.support.checks import expect_none

pytestmark = pytest.mark.conformance

FUTURE, NO_DATE = "2999-01-01", "1.0.0"
# The last lies between two real ones, for firmware that compares with a range.
MADE_UP = (FUTURE, NO_DATE, "1999-01-01", "2025-01-01")
BAD_PARAMS: dict[str, Json | None] = {
    "no-params": None,
    "no-version": {"capabilities": {}, "clientInfo": CLIENT_INFO},
    "version-as-number": initialize_params(LAST_HANDSHAKE) | {"protocolVersion": 20251125},
    "no-capabilities": {"protocolVersion": LAST_HANDSHAKE, "clientInfo": CLIENT_INFO},
    "capabilities-as-string": initialize_params(LAST_HANDSHAKE) | {"capabilities": "all"},
    "no-client-info": {"protocolVersion": LAST_HANDSHAKE, "capabilities": {}},
}


@requirement("lifecycle.initialize")
def test_client_that_offers_everything_is_accepted(mcp_context: CheckContext) -> None:
    capabilities = {"roots": {"listChanged": True}, "sampling": {}, "experimental": {}}
    sent = _initialize(mcp_context, initialize_params(mcp_context.revision, capabilities))
    expect_served(sent, "initialize from a client with roots and sampling")


@requirement("lifecycle.unknown-capabilities")
def test_unknown_capabilities_are_ignored(mcp_context: CheckContext) -> None:
    capabilities = {"mcp-hil": {"new": True}, "experimental": {"mcp-hil": {}}, "roots": {"mcp-hil": 1}}
    params = initialize_params(mcp_context.revision, capabilities)
    params |= {"clientInfo": CLIENT_INFO | {"mcp-hil": "new"}, "mcp-hil": [1]}
    expect_served(_initialize(mcp_context, params), "initialize with unknown capabilities and members")


@requirement("lifecycle.version-echo")
def test_supported_version_comes_back_unchanged(mcp_context: CheckContext) -> None:
    answers = mcp_context.once(_ask_for_each_version)
    supported = {mcp_context.revision, *map(_version, answers.values())}
    expect_none(
        Finding(f"The server offers {asked}, but asking for it got {_version(sent) or sent.summary}.", sent)
        for asked, sent in answers.items()
        if asked in supported and _version(sent) != asked
    )


@requirement("lifecycle.version-fallback")
def test_unsupported_version_gets_a_supported_one(mcp_context: CheckContext) -> None:
    answers = mcp_context.once(_ask_for_each_version)
    supported = {_version(sent) for sent in answers.values()}
    expect_none(
        Finding(f"Asking for {asked} got {got}, not a version that the server supports.", sent)
        for asked, sent in answers.items()
        if (asked in MADE_UP or asked not in supported) and not _exists(_version(sent))
        if not _lists_others(sent, asked)
        if not (asked == NO_DATE and any(reply.is_error for reply in sent.replies))
        for got in [_version(sent) or sent.summary]
    )


@requirement("lifecycle.version-latest")
def test_version_offered_instead_is_the_newest(mcp_context: CheckContext) -> None:
    answers = mcp_context.once(_ask_for_each_version)
    offers = {asked: _version(sent) for asked, sent in answers.items()}
    instead = {asked: offers[asked] for asked in (FUTURE, NO_DATE) if _exists(offers[asked])}
    if _lists_others(answers[FUTURE], FUTURE):  # for NO_DATE, that is the spec's own example
        instead[FUTURE] = "an error, at which clients give up"
    if not instead:
        raise CheckPrevented(blocked_by="lifecycle.version-fallback")
    newest = max(filter(_exists, offers.values()))
    expect_none(
        Finding(f"Asking for {asked} got {offered}, though the server supports {newest}.", answers[asked])
        for asked, offered in instead.items()
        if offered != newest
    )


@requirement("lifecycle.bad-initialize")
@pytest.mark.parametrize("name", BAD_PARAMS)
@pytest.mark.mcp_may_kill
def test_bad_initialize_is_answered_and_a_good_one_follows(mcp_context: CheckContext, name: str) -> None:
    mcp = before_handshake(mcp_context)
    sent = probe(mcp, fresh_request("initialize", BAD_PARAMS[name]))
    expect_served_or_refused(sent, f"A bad initialize ({name})")
    mcp_context.release(mcp)
    expect_served(_initialize(mcp_context, initialize_params(mcp_context.revision)), "The next initialize")


def _initialize(context: CheckContext, params: Json) -> Sent:
    mcp = before_handshake(context)
    sent = probe(mcp, fresh_request("initialize", params))
    mcp.require_room(sent)
    context.release(mcp)
    return sent


def _ask_for_each_version(context: CheckContext) -> dict[str, Sent]:
    return {
        version: _initialize(context, initialize_params(version))
        for version in (*HANDSHAKE_REVISIONS, *MADE_UP)
    }


def _version(sent: Sent) -> str:
    """The version in the answer, or "" if there is none."""
    version = dig(sent.replies[0].message, "result", "protocolVersion") if sent.replies else None
    return version if isinstance(version, str) else ""


def _lists_others(sent: Sent, asked: str) -> bool:
    """Whether it is an error that names the versions which the server supports instead."""
    listed = dig(sent.replies[0].message, "error", "data", "supported") if sent.replies else None
    return isinstance(listed, list) and asked not in listed and any(_exists(str(each)) for each in listed)


def _exists(version: str) -> bool:
    """A server may know revisions that came after ours."""
    return version in HANDSHAKE_REVISIONS or bool(
        re.fullmatch(r"\d{4}-\d\d-\d\d", version) and LAST_HANDSHAKE < version < FUTURE
    )
