"""Streams that end early, and replies that never come."""

from hil.errors import CheckPrevented, SkipCheck
from hil.mock_server import scenarios
from hil.mock_server.client_run import CANCELLED, Call, ClientRun
from hil.plugin import requirement
from hil.wire.revisions import LAST_HANDSHAKE
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS

_RETRY_MS = 600
_CLOCK_SLACK = 0.9  # a sleep counted in ticks may end a little early


def _resumptions(client: Caller, run: ClientRun, broken: Call) -> list[Call]:
    """The GETs that came for the rest of a stream, apart from any that the client always opens."""
    gets = [call for call in run.calls if call.request.verb == "GET" and call.session is broken.session]
    usual = sum(call.request.verb == "GET" for call in client.habits.run.calls)
    named = [call for call in gets if "last-event-id" in call.request.headers]
    found = [call for call in named or gets[usual:] if call.at > run.scenario_at]
    run.cite(broken, *found[:1])
    return found


def _paused(client: Caller) -> tuple[ClientRun, Call]:
    client.require_streams()
    return client.run_scenario(scenario=scenarios.interrupt(_RETRY_MS))


@requirement("client.reconnects")
def test_paused_stream_is_taken_up_again(client: Caller) -> None:
    came_back = _resumptions(client, *client.once(_paused))
    assert came_back, "The server closed a stream before the reply, and no GET came for the rest."


@requirement("client.respects-retry")
def test_retry_field_is_respected(client: Caller) -> None:
    run, broken = client.once(_paused)
    if not (gets := _resumptions(client, run, broken)):
        raise SkipCheck("the client does not resume streams")
    waited = gets[0].at - run.scenario_at >= _RETRY_MS / 1000 * _CLOCK_SLACK
    assert waited, f"The stream said retry: {_RETRY_MS}, and the client reconnected sooner."


@requirement("client.last-event-id")
def test_resumption_names_the_last_event(client: Caller) -> None:
    client.require_streams()
    gets = _resumptions(client, *client.run_scenario(scenario=scenarios.interrupt(None)))
    if not gets and client.context.revision == LAST_HANDSHAKE:
        gets = _resumptions(client, *client.once(_paused))
    if not gets:
        raise SkipCheck("the client does not resume streams")
    named = gets[0].request.headers.get("last-event-id")
    assert named == scenarios.LAST_EVENT, (
        f"The last event was {scenarios.LAST_EVENT}, but Last-Event-ID is {named}."
    )


def _silence(client: Caller) -> tuple[ClientRun, Call]:
    if (own := client.device.own_timeout(client.short_timeout)) is None:
        raise SkipCheck(
            "how long the client waits for a reply is unknown: set client.timeout_s in the profile"
        )
    scenario = scenarios.silence(own + client.context.settings.timeout)
    return client.run_scenario(scenario=scenario, timeout=client.short_timeout)


@requirement("client.times-out")
def test_silence_is_given_up_on(client: Caller) -> None:
    run, ignored = client.once(_silence)
    run.cite(ignored)
    assert not run.outwaited, "The client was still waiting for a reply well after its timeout."


@requirement("client.timeout-cancels")
def test_abandoned_request_is_cancelled(client: Caller) -> None:
    run, ignored = client.once(_silence)
    if run.outwaited:
        raise CheckPrevented(blocked_by="client.times-out")
    run.cite(ignored)
    cancelled = any(call.method == CANCELLED for call in run.after(ignored))
    assert cancelled, f"The client gave up on a request without {CANCELLED}."
