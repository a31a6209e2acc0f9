"""The fixtures through which tests reach the device."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from hil.data import SUITES

if TYPE_CHECKING:
    from hil.bench import Console
    from hil.client.session import ClientSession
    from hil.device.context import CheckContext
    from hil.transports.base import Transport

CONTEXT = pytest.StashKey["CheckContext"]()


class BoardControl:
    """The `mcp_board` fixture."""

    def __init__(self, context: "CheckContext") -> None:
        self.console: Console = context.board.console
        self._context = context

    def reset(self) -> None:
        """Resets the board and waits until it serves. `mcp` then has a new session."""
        self._context.reset()


@pytest.fixture
def _mcp_route() -> None:
    """Only a name to parametrize: the transport and the revision."""


@pytest.fixture
def mcp_context(request: pytest.FixtureRequest, _mcp_route: None) -> Iterator["CheckContext"]:
    """This test's use of the device. For the packaged suites; not a stable interface."""
    from hil.wire.requirements import catalogue

    if CONTEXT not in request.node.stash:
        pytest.fail(
            "Name the mcp fixtures as arguments; getfixturevalue is too late for them.", pytrace=False
        )
    context: CheckContext = request.node.stash[CONTEXT]
    marker = request.node.get_closest_marker("mcp_requirement")
    context.begin(catalogue()[marker.args[0]] if marker else None)
    for needed in request.node.iter_markers("mcp_capability"):
        context.require(*needed.args)
    is_users_own = not request.node.path.is_relative_to(SUITES)
    with context.device.policy.deliberately() if is_users_own else contextlib.nullcontext():
        yield context


@pytest.fixture
def mcp(mcp_context: "CheckContext") -> "ClientSession":
    """An initialised MCP session with the device."""
    return mcp_context.connect()


@pytest.fixture
def mcp_transport(mcp_context: "CheckContext", mcp: "ClientSession") -> "Transport":
    """The transport under `mcp`, for raw bytes and headers."""
    return mcp.transport


@pytest.fixture
def mcp_board(mcp_context: "CheckContext") -> BoardControl:
    """The board's console and reset line."""
    return BoardControl(mcp_context)
