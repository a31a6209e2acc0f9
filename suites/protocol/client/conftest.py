import pytest

from hil.device.context import Trial
from hil.plugin import naming
from hil.plugin.fixtures import TRIAL
from suites.protocol.client.support.caller import Caller


@pytest.fixture
def mcp_trial(request: pytest.FixtureRequest, _mcp_route: None) -> Trial:
    """In place of the plugin's, which begins by calling the device."""
    return request.node.stash[TRIAL]  # type: ignore[no-any-return]


@pytest.fixture
def client(request: pytest.FixtureRequest, mcp_trial: Trial) -> Caller:
    return Caller(mcp_trial, naming.requirement_of(request.node))
