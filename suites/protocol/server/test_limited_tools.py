"""Tools that the profile allows only a few calls. The message rules judge what they return."""

import pytest

from hil.client.finding import Finding
from hil.device.context import CheckContext
from hil.plugin import requirement
from suites.protocol.server.support.offerings import doubts_our_arguments
from suites.support.checks import expect_none, some
from suites.support.tool_effect import attempt

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_once, pytest.mark.mcp_capability("tools")]


@requirement("tools.call")
def test_limited_tools_can_be_called(mcp_context: CheckContext) -> None:
    some(list(mcp_context.profile.allow_few_calls), "the profile limits no tool to a few calls")
    mcp = mcp_context.connect()
    calls = [
        (tool, arguments)
        for tool in mcp.tools()
        if mcp.policy.is_limited(tool["name"]) and (arguments := mcp_context.arguments(tool)) is not None
    ]
    some(calls, "no tool in allow_few_calls is listed with arguments that we can build: give some as hints")
    with mcp.policy.deliberately():
        tried = [attempt(mcp, tool, arguments) for tool, arguments in calls]
    expect_none(
        Finding(
            f"{each.name} got {each.reply.summary}." if each.reply else f"{each.name}: {each.failure}", each
        )
        for each in tried
        if not each.broke and (each.reply is None or (each.reply.is_error and not doubts_our_arguments(each)))
    )
