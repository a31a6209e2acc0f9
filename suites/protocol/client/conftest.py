import pytest

from hil.device.context import CheckContext
from hil.plugin import naming
from hil.plugin.fixtures import CONTEXT
from suites.protocol.client.support.caller import Caller


@pytest.fixture
def mcp_context(request: pytest.FixtureRequest, _mcp_route: None) -> CheckContext:
    """In place of the plugin's, which begins by calling the device."""
    return request.node.stash[CONTEXT]  # type: ignore[no-any-return]


@pytest.fixture
def client(request: pytest.FixtureRequest, mcp_context: CheckContext) -> Caller:
    return Caller(mcp_context, naming.requirement_of(request.node))
