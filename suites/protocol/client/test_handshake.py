"""The client's side of initialization and negotiation."""

import pytest

from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.mock_server import scenarios
from hil.mock_server.client_run import INITIALIZED, ClientRun
from hil.plugin import requirement
from hil.wire.revisions import HANDSHAKE_REVISIONS, OLDEST
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller
from suites.support.checks import expect_none

pytestmark = CLIENT_CHECKS

_FEATURES = {"tools": "tools/", "resources": "resources/", "prompts": "prompts/", "logging": "logging/"}
_FEATURES_SINCE_2025 = {"completions": "completion/"}


def _confirmed(run: ClientRun) -> bool:
    return any(call.method == INITIALIZED for call in run.calls)


def _downgraded(client: Caller, revision: str) -> ClientRun:
    if revision >= client.context.revision:
        raise SkipCheck(f"{revision} is no older than the revision under test")
    client.context.revision = revision
    run = client.run(revision=revision, session_id=None if revision == OLDEST else "{}")
    if len(run.steps) < 2:
        raise SkipCheck(f"the client does not accept revision {revision}")
    return run


@requirement("client.initialized")
def test_initialized_follows_the_reply(client: Caller) -> None:
    run = client.habits.run
    run.cite(*run.calls[:2])
    assert _confirmed(run), f"The client never sent {INITIALIZED}."


@requirement("client.initialized")
@pytest.mark.parametrize("revision", HANDSHAKE_REVISIONS[:-1])
def test_initialized_follows_an_older_revision(client: Caller, revision: str) -> None:
    if not _confirmed(client.habits.run):
        raise CheckPrevented(blocked_by="client.initialized")
    run = _downgraded(client, revision)
    run.cite(*run.calls[:2])
    assert _confirmed(run), f"The client went on in {revision} without {INITIALIZED}."


@requirement("client.waits-for-initialize")
def test_no_request_overtakes_a_slow_handshake(client: Caller) -> None:
    run, _ = client.run_scenario(scenario=scenarios.late(0.3), scenario_in_handshake=True)
    if early := [call for call in run.work if call.early]:
        run.cite(early[0])
        raise Violation(f"{early[0].name} came before initialize was answered.")


@requirement("client.refuses-unknown-version")
def test_unknown_version_ends_the_conversation(client: Caller) -> None:
    client.require_requests()
    run = client.run(revision="2099-12-31")
    if onward := [call for call in run.work if not call.early]:
        run.cite(run.calls[0], onward[0])
        raise Violation("The server answered with the version 2099-12-31, and the client went on with it.")


@requirement("client.stops-when-refused")
def test_refused_handshake_is_not_built_on(client: Caller) -> None:
    client.require_requests()
    run, refused = client.run_scenario(
        scenario=scenarios.refuse_handshake, scenario_in_handshake=True, legal=False
    )
    if onward := [call for call in run.work if call.session is refused.session and not call.early]:
        run.cite(refused, onward[0])
        raise Violation("initialize got an error, and the client went on as if it had succeeded.")


@requirement("client.version-header-value")
@pytest.mark.parametrize("revision", ["agreed", "2025-06-18"])
def test_version_header_is_the_negotiated_one(client: Caller, revision: str) -> None:
    client.require_unbroken("client.version-header")
    run = client.habits.run if revision == "agreed" else _downgraded(client, revision)
    later = [call for call in run.calls if call.session and not call.early]
    later = [call for call in later if call.method not in ("initialize", "ping")]
    if not later:
        raise SkipCheck("the client sends nothing after initialize")
    for call in later:
        if (sent := call.request.headers.get("mcp-protocol-version")) not in (None, client.context.revision):
            run.cite(call)
            raise Violation(f"{client.context.revision} was negotiated, but the header says {sent}.")


@requirement("client.negotiated-only")
def test_undeclared_capabilities_are_left_alone(client: Caller) -> None:
    client.require_requests()
    features = _FEATURES | (_FEATURES_SINCE_2025 if client.context.revision > OLDEST else {})
    findings = []
    for declared in ("tools", "prompts"):
        run = client.run(capabilities=(declared,))
        for name, prefix in features.items():
            uses = [call for call in run.work if call.method.startswith(prefix) and not call.early]
            if uses and name != declared:
                run.cite(run.calls[0], uses[0])
                findings.append(f"The client sent {uses[0].name}, but the server did not declare {name}.")
    expect_none(findings)
