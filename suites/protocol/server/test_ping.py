"""Ping."""

import pytest

from hil.client.session import ClientSession
from hil.plugin import requirement

pytestmark = pytest.mark.conformance


@requirement("ping.empty-result")
def test_ping_gets_an_empty_result(mcp: ClientSession) -> None:
    members = sorted(mcp.request("ping").result.keys() - {"_meta"})
    assert not members, f"The result of ping holds {', '.join(members)}."
