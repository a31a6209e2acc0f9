"""server/discover, and agreeing on a version without a handshake."""

import json

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.rules.conventions import is_meta_key
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import Blocked, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import METHOD_NOT_FOUND, dig
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE
from hil.wire.stateless import DISCOVER, UNSUPPORTED_VERSION, VERSION
from suites.protocol.server.stateless.support.basics import codes, plain_methods, require_no_handshake
from suites.protocol.server.support.probing import fresh_request, probe, was_served
from suites.support.checks import expect, expect_none, some

pytestmark = pytest.mark.conformance

# The last is for firmware that compares only the start.
UNSUPPORTED = ("2999-01-01", "1999-01-01", "2026-07-28-draft")
REMOVED = {
    "ping": None,
    "logging/setLevel": {"level": "error"},
    "resources/subscribe": {"uri": "mcp-hil://none"},
    "resources/unsubscribe": {"uri": "mcp-hil://none"},
}


@requirement("discover.implemented")
def test_discovery_is_answered(mcp: ClientSession) -> None:
    reply = mcp.request(DISCOVER)
    assert not reply.is_error, f"{DISCOVER} got {reply.summary}."


@requirement("discover.versions")
def test_listed_versions_are_served(mcp: ClientSession, mcp_context: CheckContext) -> None:
    listed = _discovered(mcp, "supportedVersions")
    assert mcp.revision in listed, f"supportedVersions lacks {mcp.revision}, which the server speaks."
    older = [revision for revision in HANDSHAKE_REVISIONS if revision in listed]
    if older and not mcp.transport.endpoint.line:  # a line may keep to the era that it began in
        assert mcp_context.has_handshake(), f"supportedVersions has {older[-1]}, but initialize is refused."


@requirement("discover.extension-names")
def test_extensions_have_a_prefix(mcp: ClientSession) -> None:
    extensions = mcp.capabilities.get("extensions")
    names = some(list(extensions) if isinstance(extensions, dict) else [], "the device declares no extension")
    expect_none(
        f"The extension {name!r} is not named PREFIX/NAME."
        for name in names
        if "/" not in name or not is_meta_key(name)
    )


def _initialize(context: CheckContext) -> Sent:
    request = fresh_request("initialize", initialize_params(LAST_HANDSHAKE))
    return probe(context.open_with_handshake(), request)


@requirement("discover.initialize-names-versions")
def test_old_client_is_told_the_versions(mcp_context: CheckContext) -> None:
    require_no_handshake(mcp_context)
    sent = _initialize(mcp_context)
    finding = "initialize got a successful result, though the server agrees to no revision with a handshake."
    expect(not was_served(sent), finding, sent)
    said = json.dumps([reply.message for reply in sent.replies]) + sent.delivery.describe()
    expect(
        mcp_context.revision in said, f"The refusal of initialize does not name {mcp_context.revision}.", sent
    )


@requirement("discover.handshake-kept")
def test_old_clients_can_connect(mcp_context: CheckContext) -> None:
    found = mcp_context.discovery()
    if (found and found.offers_handshake) or mcp_context.has_handshake():
        return  # one that is offered but broken has its own checks
    finding = f"The device speaks only {mcp_context.revision}, so initialize leads nowhere."
    raise Violation(Finding(finding, _initialize(mcp_context)))


@requirement("stateless.unsupported-version")
def test_unsupported_version_is_refused(mcp: ClientSession) -> None:
    findings = []
    for method in plain_methods(mcp):
        for version in UNSUPPORTED:
            if flaw := _flaw(
                probe(mcp, fresh_request(method, {"_meta": {VERSION: version}})), version, mcp.revision
            ):
                findings.append(Finding(f"{method} with the version {version} {flaw}."))
                break
    if not was_served(sent := probe(mcp, fresh_request(mcp.carrier))):
        text = f"After an unsupported version, a request with {mcp.revision} got {sent.summary}."
        findings.append(Finding(text, sent))
    expect_none(findings)


@requirement("stateless.removed-methods")
def test_removed_methods_are_not_found(mcp: ClientSession) -> None:
    outcomes = {method: probe(mcp, fresh_request(method, params)) for method, params in REMOVED.items()}
    expect_none(
        Finding(f"{method} got {sent.summary}, though {mcp.revision} has no such method.", sent)
        for method, sent in outcomes.items()
        if METHOD_NOT_FOUND not in codes(sent)
    )


def _discovered(mcp: ClientSession, member: str) -> list[object]:
    if (reply := mcp.request(DISCOVER)).is_error:
        raise Blocked(f"{DISCOVER} got {reply.summary}.", requirement="discover.implemented")
    if not isinstance(value := reply.result.get(member), list):
        raise Blocked(f"{DISCOVER} has no {member}.", requirement="schema.result")
    return value


def _flaw(sent: Sent, requested: str, spoken: str) -> str | None:
    """A rule reports data of the wrong shape."""
    if UNSUPPORTED_VERSION not in codes(sent):
        return f"got {sent.summary}, not error {UNSUPPORTED_VERSION}"
    data = dig(sent.replies[0].message, "error", "data")
    if isinstance(supported := dig(data, "supported"), list) and (
        spoken not in supported or requested in supported
    ):
        return "got an error whose data.supported is not what the server speaks"
    if isinstance(echoed := dig(data, "requested"), str) and not (echoed and requested.startswith(echoed)):
        return "got an error whose data.requested is another version"
    return None
