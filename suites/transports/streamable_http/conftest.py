"""The control that the checks of HTTP share."""

import pytest

from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from suites.transports.streamable_http.support.exchanges import http, pause, post


@pytest.fixture
def plain_post_is_served(mcp_context: CheckContext) -> None:
    """An odd request on a new connection shows something only if a plain one is served there."""
    if not mcp_context.once(_serves_a_new_connection):
        raise CheckPrevented(blocked_by="session.outlives-connection")


def _serves_a_new_connection(context: CheckContext) -> bool:
    mcp = context.connect()
    http(mcp).client.drop_idle()
    pause(mcp)
    served = post(mcp).served or "MCP-Session-Id" not in http(mcp).default_headers("POST")
    context.release(mcp)
    return served
