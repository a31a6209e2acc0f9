"""How the HTTP client reuses connections and reads replayed streams."""

import time

import pytest

from hil.errors import NoReply
from tests.client.test_session import broken, event, talking_to
from tests.support.scripted_http import SSE_HEAD, http, result


def test_a_server_that_closes_unannounced_loses_no_request():
    seen = []

    def answer(message, _):
        seen.append(message["id"])
        yield http(result(message), Connection="keep-alive")
        time.sleep(0.2)  # so that the next request is already on this connection when it closes

    with talking_to(answer) as mcp:
        assert [mcp.request("ping", id=number).id for number in range(3)] == seen == [0, 1, 2]
        assert not mcp.transcript.needs_health_check


def test_a_request_that_is_dropped_on_a_new_connection_is_not_sent_again():
    seen = []

    def answer(message, _):
        seen.append(message["id"])
        return b""

    with talking_to(answer) as mcp, pytest.raises(NoReply):
        mcp.request("ping", id=1)
    assert seen == [1]


def test_a_replayed_response_is_not_a_second_answer():
    def answer(message, _):
        return SSE_HEAD + b"id: 1\ndata:\n\nid: 2\n" + event(result({"id": 7}))

    with talking_to(answer) as mcp:
        mcp.request("ping", id=7)
        replay = mcp.transport.replay(b"1")
        assert mcp.wait(lambda: replay.finished)
        assert [each.id for each in replay.events] == [b"1", b"2"]
        assert broken(mcp) == []


def test_an_event_without_its_blank_line_is_named_as_the_cause():
    def answer(message, _):
        return SSE_HEAD + event(result(message))[:-1]

    with talking_to(answer) as mcp, pytest.raises(NoReply, match="lacks its blank line"):
        mcp.request("ping")
