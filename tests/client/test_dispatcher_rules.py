"""What the rules make of replies, where the transport does not say what each is for."""

import pytest

from hil.client.dispatcher import Dispatcher
from hil.client.rules.conventions import judge_conventions
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.transports.base import Delivery
from hil.wire.jsonrpc import encode, notification, request


def error(code, request_id=None, message="No"):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def pong(request_id):
    return {"jsonrpc": "2.0", "id": request_id, "result": {}}


PING, NOTICE = request(1, "ping"), notification("notifications/initialized")
EXCHANGES = {
    "parser-balks": ([request(1, "\ud800")], [error(-32700)], set()),
    "too-long-to-read": ([request(1, "m" * 2000)], [error(-32600)], set()),
    "id-lost": ([request(1, "nothing")], [error(-32601)], {"jsonrpc.response-id"}),
    "notification-answered": ([NOTICE, PING], [pong(0), pong(1)], {"jsonrpc.notification-unanswered"}),
    "default-id": ([NOTICE, PING], [error(-32601, -1), pong(1)], {"jsonrpc.notification-unanswered"}),
    "response-answered": ([pong(9), PING], [error(-32600, 0), pong(1)], {"jsonrpc.response-unanswered"}),
    "junk-after-a-notification": ([NOTICE, 42, PING], [error(-32600), pong(1)], set()),
    "invalid-member": ([[PING, 7], request(2, "ping")], [[pong(1), error(-32600)], pong(2)], set()),
    "batch-overtaken": ([[7, PING], request(2, "ping")], [pong(2), [error(-32600), pong(1)]], set()),
    "batch-ends-badly": ([[PING, 7], request(2, "ping")], [pong(2), [pong(1), error(-32600)]], set()),
    "unasked-array": ([PING], [[pong(1)]], {"batch.not-sent"}),
    "message-quotes-the-request": ([request(1, "a\n" * 400)], [error(-32601, 1, "a\n" * 400)], set()),
    "long-message": ([PING], [error(-32603, 1, "a" * 400)], {"jsonrpc.error-message-concise"}),
    "code-of-the-server": ([PING], [error(-32099, 1)], set()),
    "reserved-code": ([PING], [error(-32100, 1)], {"jsonrpc.reserved-codes"}),
}


@pytest.mark.parametrize(("sent", "received", "broken"), EXCHANGES.values(), ids=EXCHANGES)
def test_exchange_breaks_only_these_rules(sent, received, broken):
    dispatcher = Dispatcher(transcript := Transcript(), ToolPolicy())
    for message in sent:
        dispatcher.sending(encode(message), Delivery())
    for message in received:
        dispatcher.received(encode(message), None)
    assert {rule for rule, _ in transcript.breaches} == broken


@pytest.mark.parametrize(
    ("body", "broken"),
    [
        ({"_meta": {"progressToken": 1, "com.example/a_b": 1, "com.example.io/": 1, "": 1}}, set()),
        ({"structuredContent": {"_meta": {"not a key": 1}, "icons": [{"src": "x"}]}}, set()),
        ({"content": [{"_meta": {"1a/b": 1}}]}, {"general.meta-keys"}),
        ({"_meta": {"example.com/a": 1}}, {"general.meta-reverse-dns"}),
        ({"icons": [{"src": "DATA:image/png;base64,"}, {"src": 7}, None]}, set()),
        ({"icons": [{"src": "/icon.png"}]}, {"general.icon-uri"}),
    ],
)
def test_conventions(body, broken):
    assert {rule for rule, _, problem in judge_conventions(body) if problem} == broken
