"""Well-formed requests, notifications and responses."""

from collections.abc import Iterator

import pytest

from hil.client.finding import Finding
from hil.client.session import LISTS, ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Json, notification
from hil.wire.stateless import DISCOVER, HEADER_MISMATCH
from suites.protocol.server.support.offerings import expect_replies, success
from suites.protocol.server.support.probing import (
    NO_SUCH_METHOD,
    expect_served,
    expect_served_or_refused,
    expect_usable_after,
    fresh_request,
    probe,
    require_params,
    skip_on_a_line,
    takes_meta,
    was_served,
    with_param,
    working_call,
)
from suites.protocol.server.support.reading import readable_uri, require_a_reply_to_a_read
from suites.support.checks import expect, expect_none, requires

pytestmark = pytest.mark.conformance

# Near misses catch a comparison of prefixes; the quotes, an error message that is not escaped.
UNKNOWN_METHODS = (NO_SUCH_METHOD, "pin", "pingx", "tools", "tools/listx", "rpc.mcp-hil", 'mcp-hil/"é\\')
SPELLINGS = {
    "spaces": b' { "jsonrpc" : "2.0" ,\t"id" : <id> , "method" : "<idle>" } ',
    "reordered": b'{"method":"<idle>","id":<id>,"jsonrpc":"2.0"}',
    "escaped-key": rb'{"jsonrpc":"2\u002e0","id":<id>,"m\u0065thod":"<idle>"}',
    "decoys-first": b'{"params":{"_meta":{"id":1,"method":1}},"jsonrpc":"2.0","id":<id>,"method":"<idle>"}',
    "every-kind-of-value": with_param(rb'[null,true,false,-0.5,1E+2,{},[],"}]\"\/\ud83d\udd0c\\"]'),
}
NOTIFICATIONS = {
    "unknown": notification("notifications/mcp-hil/unknown"),
    "bad-params": notification("notifications/progress", {"progress": "much"}),
    "ping": notification("ping"),
    "tools-list": notification("tools/list"),
}
STRAY_RESPONSES: dict[str, Json] = {
    "result": {"result": {}},
    "error": {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}},
}
ODD_RESPONSES = (
    b'"id":987654321,"result":[]',
    b'"id":"never-asked","result":null',
    b'"id":987654321,"result":"text"',
    b'"id":987654321,"error":7',
    b'"id":987654321,"error":{"code":"text","message":7}',
    b'"id":987654321,"result":{},"error":{}',
    b'"id":null,"result":{}',
    b'"id":1e999,"result":{}',
)
NEVER_ASKED = 987_654_321
NEEDED_PARAM = {"tools/call": "name", "resources/read": "uri", "prompts/get": "name"}


@requirement("jsonrpc.request-answered")
def test_requests_sent_back_to_back_are_all_answered(mcp: ClientSession) -> None:
    started = [mcp.start(mcp.idle_method) for _ in range(3)]
    for sent in [mcp.settle(sent) for sent in started]:
        # A busy device may say so, or hang up on a connection that it has no socket for.
        no_socket = mcp.transport.finishes_deliveries and sent.delivery.failure and not sent.delivery.status
        if not (sent.refused or (no_socket and any(other.replies for other in started))):
            mcp.reply_to(sent)


@requirement("jsonrpc.request-answered")
def test_request_named_like_a_notification_is_answered(mcp: ClientSession) -> None:
    sent = probe(mcp, fresh_request("notifications/mcp-hil/unknown"))
    expect_served_or_refused(sent, "A request whose method starts with notifications/")


@requirement("jsonrpc.any-spelling")
@pytest.mark.parametrize("name", SPELLINGS)
def test_request_is_served_in_any_spelling(mcp: ClientSession, name: str) -> None:
    if b"_meta" in SPELLINGS[name] and not takes_meta(mcp):
        require_params(mcp)
        raise CheckPrevented(blocked_by="general.unknown-members")
    expect_served(probe(mcp, SPELLINGS[name]), f"A valid request ({name})")


@requirement("jsonrpc.any-spelling")
def test_request_over_several_lines_is_served(mcp: ClientSession, mcp_context: CheckContext) -> None:
    skip_on_a_line(mcp_context, "a message holds no line break")
    sent = probe(mcp, b'{\r\n  "jsonrpc": "2.0",\n  "id": <id>,\n  "method": "<idle>"\n}\n')
    expect_served(sent, "A request over several lines")


@requirement("jsonrpc.method-not-found")
def test_unknown_method_is_not_found(mcp: ClientSession, mcp_context: CheckContext) -> None:
    # Mcp-Method can hold only ASCII.
    methods = [method.replace("é", "") if mcp.stateless else method for method in UNKNOWN_METHODS]
    methods += [DISCOVER[:-1], f"{DISCOVER}x"] if mcp.stateless else []
    outcomes = {method: mcp.probe(fresh_request(method)) for method in methods}
    findings = (
        Finding(f"The method {method} got {sent.summary}, not error -32601.", sent)
        for method, sent in outcomes.items()
        if not (sent.unreadable or any(reply.error_code == METHOD_NOT_FOUND for reply in sent.replies))
    )
    expect_replies(mcp_context, [sent for sent in outcomes.values() if sent.unreadable], findings)


@requirement("jsonrpc.params-optional")
def test_params_may_be_empty_or_left_out(mcp: ClientSession) -> None:
    findings = []
    lists = [name for name, (capability, *_) in LISTS.items() if mcp.declares(capability)]
    for method in dict.fromkeys([mcp.idle_method, *lists]):
        without, empty = mcp.probe(fresh_request(method)), mcp.probe(fresh_request(method, {}))
        if was_served(without) != was_served(empty):
            text = f"{method} got {without.summary} without params, but {empty.summary} with {{}}."
            findings.append(Finding(text, without, empty))
    expect_none(findings)


@requirement("jsonrpc.invalid-params")
@pytest.mark.parametrize(
    "method", [pytest.param(method, marks=requires(method.partition("/")[0])) for method in NEEDED_PARAM]
)
@pytest.mark.mcp_may_kill
def test_unusable_params_are_refused(mcp: ClientSession, mcp_context: CheckContext, method: str) -> None:
    outcomes = {what: probe(mcp, fresh_request(method, params)) for what, params in _unusable_params(method)}
    is_silent = not all(sent.replies or sent.refused for sent in outcomes.values())
    if is_silent and method == "resources/read" and mcp_context.device.health.answers(mcp_context.transport):
        require_a_reply_to_a_read(mcp_context)
    expect_none(
        Finding(f"{method} with {what} got {sent.summary} where an error was due.", sent)
        for what, sent in outcomes.items()
        if not (sent.refused or any(reply.refused for reply in sent.replies))
    )


@requirement("jsonrpc.invalid-params-code")
@pytest.mark.mcp_may_kill
def test_unusable_params_have_their_code(mcp: ClientSession) -> None:
    refusals = [
        (f"{method} with {what}", reply)
        for method in NEEDED_PARAM
        if mcp.declares(method.partition("/")[0])
        for what, params in _unusable_params(method)
        if isinstance(params, dict)  # -32600 is as apt where there is no object at all
        for reply in probe(mcp, fresh_request(method, params)).replies
        if reply.refused
    ]
    if not refusals:
        raise SkipCheck("no request with unusable params got a JSON-RPC error")
    expect_none(
        Finding(f"{what} got {reply.summary}, not error -32602.", reply)
        for what, reply in refusals
        # Without a name in the body, the header that repeats it is missing too.
        if reply.error_code != INVALID_PARAMS and not (mcp.stateless and reply.error_code == HEADER_MISMATCH)
    )


@requirement("jsonrpc.params-case")
def test_letter_case_of_params_matters(mcp: ClientSession, mcp_context: CheckContext) -> None:
    if uri := readable_uri(mcp_context, mcp):
        method, params = "resources/read", {"uri": uri}
    else:
        method, params = "tools/call", working_call(mcp, mcp_context)
    name = NEEDED_PARAM[method]
    value = params.pop(name)
    if success(probe(mcp, fresh_request(method, params))):
        raise CheckPrevented(blocked_by="jsonrpc.invalid-params")
    sent = probe(mcp, fresh_request(method, params | {name.upper(): value}))
    expect(not success(sent), f"{method} took {name.upper()} for {name}.", sent)


@requirement("jsonrpc.notification-unanswered")
@pytest.mark.parametrize("name", NOTIFICATIONS)
def test_notification_gets_no_response(mcp: ClientSession, name: str) -> None:
    sent = probe(mcp, NOTIFICATIONS[name])
    turned_down = sent.delivery.refusal is not None and sent.refused
    assert turned_down or not sent.replies, f"A notification ({name}) got {sent.summary}."


@requirement("jsonrpc.response-unanswered")
@pytest.mark.parametrize("name", STRAY_RESPONSES)
@pytest.mark.mcp_may_kill
def test_stray_response_gets_no_response(mcp: ClientSession, name: str) -> None:
    sent = probe(mcp, {"jsonrpc": "2.0", "id": NEVER_ASKED, **STRAY_RESPONSES[name]})
    assert sent.delivery.refusal or not sent.replies, f"A stray {name} response got {sent.summary}."


@requirement("robustness.odd-input")
@pytest.mark.mcp_may_hang
def test_odd_response_is_survived(mcp: ClientSession, mcp_context: CheckContext) -> None:
    """One test for all, as the first hang may be the end of the device."""
    for members in ODD_RESPONSES:
        mcp = expect_usable_after(mcp.probe(b'{"jsonrpc":"2.0",%s}' % members), mcp, mcp_context)


def _unusable_params(method: str) -> Iterator[tuple[str, object]]:
    name = NEEDED_PARAM[method]
    yield "no params", None
    yield "an array for params", []
    yield f"no {name}", {}
    yield f"a number for {name}", {name: 7}
    yield f"null for {name}", {name: None}
