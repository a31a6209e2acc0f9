"""The fixtures through which tests reach the device."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hil.bench import Console
    from hil.client.session import Conversation
    from hil.device.context import Trial
    from hil.transports.base import Transport

TRIAL = pytest.StashKey["Trial"]()


class BoardControl:
    def __init__(self, trial: "Trial") -> None:
        self.console: Console = trial.board.console
        self._trial = trial

    def reset(self) -> None:
        """Resets the board and waits until it serves. `mcp` then has a new session."""
        self._trial.reset()


@pytest.fixture
def _mcp_route() -> None:
    """Only a name to parametrize: the transport and the revision."""


@pytest.fixture
def mcp_trial(request: pytest.FixtureRequest, _mcp_route: None) -> "Trial":
    """This test's use of the device. For the packaged suites; not a stable interface."""
    from hil.wire.requirements import catalogue

    if TRIAL not in request.node.stash:
        pytest.fail(
            "Name the mcp fixtures as arguments; getfixturevalue is too late for them.", pytrace=False
        )
    trial: Trial = request.node.stash[TRIAL]
    marker = request.node.get_closest_marker("mcp_requirement")
    trial.begin(catalogue()[marker.args[0]] if marker else None)
    return trial


@pytest.fixture
def mcp(mcp_trial: "Trial") -> "Conversation":
    """An initialised MCP conversation with the device."""
    return mcp_trial.connect()


@pytest.fixture
def mcp_transport(mcp_trial: "Trial", mcp: "Conversation") -> "Transport":
    """The transport under `mcp`, for raw bytes and headers."""
    return mcp.transport


@pytest.fixture
def mcp_board(mcp_trial: "Trial") -> BoardControl:
    """The board's console and reset line."""
    return BoardControl(mcp_trial)
