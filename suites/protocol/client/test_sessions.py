"""Session ids, and the end of a session."""

import pytest

from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.mock_server import scenarios
from hil.mock_server.client_run import Call, ClientRun
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS

_VISIBLE_ASCII = "".join(map(chr, range(0x21, 0x7F))).replace("{", "")


@requirement("client.session-header")
@pytest.mark.parametrize(
    "pattern", ["{}" + _VISIBLE_ASCII, "eyJ" * 70 + "{}"], ids=["every-character", "long"]
)
def test_session_id_comes_back_unchanged(client: Caller, pattern: str) -> None:
    client.require_unbroken("client.session-header")
    run = client.run(session_id=pattern)
    client.expect_rule_kept("client.session-header")
    client.expect_usual_steps(run, "With an unusual session id")


@requirement("client.works-without-session")
def test_server_without_sessions(client: Caller) -> None:
    client.expect_usual_steps(client.run(session_id=None), "With no session id")


def _expiry(client: Caller) -> tuple[ClientRun, Call]:
    client.require_unbroken("client.session-header")
    return client.run_scenario(scenario=scenarios.end_session)


def _after_expiry(client: Caller) -> tuple[list[Call], list[Call]]:
    """The handshakes that followed the 404, and the requests that were still for the old session."""
    run, refused = client.once(_expiry)
    later = run.after(refused)
    handshakes = [call for call in later if call.method == "initialize"]
    stale = [call for call in later if call.is_work and call.session is refused.session]
    run.cite(refused, *(handshakes or stale)[:1])
    return handshakes, stale


@requirement("client.new-session-after-404")
def test_ended_session_is_not_used_again(client: Caller) -> None:
    handshakes, stale = _after_expiry(client)
    if handshakes:
        named = "mcp-session-id" in handshakes[0].request.headers
        assert not named, "After a 404, the new initialize still carries the old session id."
    elif stale:
        raise Violation("After a 404 for its session, the client sent more requests and no new initialize.")
    else:
        raise SkipCheck("the client sends nothing more after a 404")


@requirement("client.returns-after-404")
def test_ended_session_is_replaced(client: Caller) -> None:
    handshakes, stale = _after_expiry(client)
    if stale and not handshakes:
        raise CheckPrevented(blocked_by="client.new-session-after-404")
    assert handshakes, "After a 404 for its session, the client gave up instead of starting a new one."


@requirement("client.deletes-session")
def test_replaced_session_is_deleted(client: Caller) -> None:
    if not client.device.client.connect:
        raise SkipCheck("a client that is reset for each visit has no occasion to end its session")
    client.require_unbroken("client.session-header")
    first = client.run()
    second = client.run()  # only now is it certain that the first session is of no more use
    if not (first.sessions and second.sessions):
        raise SkipCheck("the client keeps its session when it is told to connect again")
    first.cite(first.calls[-1])
    assert first.sessions[-1].deleted, "The client opened a new session and never deleted the old one."
