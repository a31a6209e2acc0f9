"""Choosing the request that carriers, barriers and timing use."""

import pytest

from hil.client.idle import choose_idle_method
from hil.client.pagination import MAX_LIST_BYTES
from hil.client.tool_policy import ToolPolicy
from hil.errors import CheckPrevented
from tests.client.test_session import broken, talking_to
from tests.support.scripted_http import SSE_HEAD, http, minimal_mcp, result


def refusal(message):
    return http({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No"}})


PINGS = {
    "served": (lambda message: http(result(message)), "ping"),
    "refused": (refusal, "tools/list"),
    "empty-stream": (lambda _: SSE_HEAD, "tools/list"),
    "not-json": (lambda _: http(b"pong"), "tools/list"),
    "wrong-id": (lambda _: http(result({"id": 1})), "tools/list"),
}


@pytest.mark.parametrize(("answer", "chosen"), PINGS.values(), ids=PINGS)
def test_ping_is_used_only_if_it_works(answer, chosen):
    with talking_to(lambda m, _: answer(m) if m["method"] == "ping" else minimal_mcp(m)) as mcp:
        mcp.initialize("2025-11-25")
        choose_idle_method(mcp)
        assert mcp.carrier == chosen


def test_a_device_that_serves_nothing_prevents_the_checks_that_need_a_carrier():
    with talking_to(lambda message, _: refusal(message)) as mcp:
        choose_idle_method(mcp)
        mcp.fence()
        with pytest.raises(CheckPrevented):
            _ = mcp.carrier


def test_a_list_is_not_read_past_its_size_limit():
    def answer(message, _):
        tools = [{"name": "a", "description": "x" * 3_000_000, "inputSchema": {"type": "object"}}]
        return http(result(message, {"tools": tools, "nextCursor": str(message["id"])}))

    with talking_to(answer) as mcp:
        assert len(mcp.pages("tools/list")) == MAX_LIST_BYTES // 3_000_000 + 1
        assert broken(mcp) == ["pagination.ends"]


@pytest.mark.parametrize(
    ("allowed", "reason", "said"),
    [
        ("a", "no allowed tool logs: allow one that does", "no allowed tool logs: allow one that does"),
        ("*", "no allowed tool logs: allow one that does", "no allowed tool logs"),
        ("*", "none is slow: allow one, or give it arguments", "none is slow: give it arguments"),
    ],
)
def test_allowing_a_tool_is_advised_only_if_one_is_left(allowed, reason, said):
    policy = ToolPolicy([allowed])
    policy.learn([{"name": "a"}, {"name": "b"}])
    assert policy.advise(reason) == said
