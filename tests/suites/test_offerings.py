"""Telling a tool that the device cannot find from one that fails."""

import pytest

from hil.client.reply import Reply
from suites.protocol.server.support.offerings import was_not_found
from suites.support.tool_effect import Effect


@pytest.mark.parametrize(
    ("text", "is_lost"),
    [
        ("Unknown tool: read.log", True),
        ("Tool not found: read.log", True),
        ("MCP error -32602: Tool read.log not found", True),
        ("Tool with name 'read.log' does not exist", True),
        ("Tool execution failed: sensor not found", False),
        ("Tool 'read.log': file does not exist", False),
    ],
)
def test_only_words_about_the_tool_itself_mean_that_it_is_lost(text, is_lost):
    reply = Reply({"result": {"isError": True, "content": [{"type": "text", "text": text}]}}, "tools/call")
    assert was_not_found(Effect({"name": "read.log"}, {}, reply)) == is_lost
