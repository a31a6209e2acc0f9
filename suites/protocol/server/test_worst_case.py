"""Input that may crash firmware."""

import pytest

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply
from hil.plugin import requirement
from suites.protocol.server.support.probing import (
    expect_refused,
    expect_served_or_refused,
    probe,
    spelled,
    with_param,
)

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_may_kill]

# Mildest first.
EXTREMES = {
    "5-kB": with_param(b'"%b"' % (b"x" * 5_000)),
    "70-kB": with_param(b'"%b"' % (b"x" * 70_000)),
    "long-method": b'{"jsonrpc":"2.0","id":<id>,"method":"%b"}' % (b"m" * 2_000),
    "format-string": b'{"jsonrpc":"2.0","id":<id>,"method":"%s%s%s%s%s%s%s%s"}',
    "120-open-brackets": b"[" * 120,
    "900-levels": with_param(b"[" * 900 + b"]" * 900),
}


@requirement("jsonrpc.invalid-request")
def test_version_as_a_number_is_refused(mcp: ClientSession) -> None:
    """Firmware that takes it for a string follows a null pointer."""
    sent = probe(mcp, b'{"jsonrpc":2.0,"id":<id>,"method":"<idle>"}')
    expect_refused(sent, "A request whose jsonrpc member is a number")


@requirement("robustness.extreme-input")
@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_message_is_survived(mcp: ClientSession, mcp_context: CheckContext, name: str) -> None:
    sent = mcp.send(spelled(mcp, EXTREMES[name]))
    try:
        hung_up = mcp.settle(sent).delivery.failure is not None
    except NoReply:
        hung_up = True
    if not (hung_up or sent.unreadable):
        expect_served_or_refused(sent, f"An extreme message ({name})")
    mcp_context.release(mcp)
    mcp_context.connect().fence()
