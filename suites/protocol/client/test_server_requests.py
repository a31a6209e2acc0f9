"""Requests from the server to the client."""

import pytest

from hil.errors import SkipCheck, Violation
from hil.mock_server import scenarios
from hil.plugin import requirement
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS


def _ask(client: Caller, request: Json, *, on_get_stream: bool = False) -> Json:
    if client.habits.script.http_sse:
        on_get_stream = True
    else:
        client.require_streams()
    seconds = (client.device.own_timeout() or client.context.settings.timeout) / 2
    if on_get_stream:
        if not any(call.request.verb == "GET" for call in client.habits.run.calls):
            raise SkipCheck("the client opens no GET stream")
        run, call = client.run_scenario(
            scenario=scenarios.ask_on_stream(request, seconds), offers_stream=True
        )
    else:
        run, call = client.run_scenario(scenario=scenarios.ask_in_reply(request, seconds))
    if request not in run.asked:
        raise SkipCheck("the client had no GET stream open during its first request")
    response = run.response_to(request)
    run.cite(call, *filter(None, [response]))
    if response is None:
        raise Violation(f"The server's {request['method']} was never answered.")
    return response.message


@requirement("client.answers-ping")
@pytest.mark.parametrize(
    ("request_id", "on_get_stream"),
    [(0, False), ("é-1", False), (7, True)],
    ids=["zero", "string", "get-stream"],
)
def test_ping_is_answered(client: Caller, request_id: object, on_get_stream: bool) -> None:
    result = _ask(client, jsonrpc.request(request_id, "ping"), on_get_stream=on_get_stream).get("result")
    assert isinstance(result, dict), "A ping got no result."
    assert set(result) <= {"_meta"}, "A ping's result is not empty."


@requirement("client.method-not-found")
def test_unknown_request_is_refused(client: Caller) -> None:
    code = dig(_ask(client, jsonrpc.request(41, "hil/no-such-method")), "error", "code")
    assert code == jsonrpc.METHOD_NOT_FOUND, f"An unknown method got {'no error' if code is None else code}."


@requirement("client.lists-roots")
def test_declared_roots_are_listed(client: Caller) -> None:
    if not isinstance(dig(client.habits.run.sessions[0].client_capabilities, "roots"), dict):
        raise SkipCheck("the client does not declare roots")
    roots = dig(_ask(client, jsonrpc.request(42, "roots/list")), "result", "roots")
    assert isinstance(roots, list), "roots/list got no list of roots."
    assert all(str(dig(root, "uri")).startswith("file://") for root in roots), "A root has no file:// URI."
