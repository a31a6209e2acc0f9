import contextlib
from collections.abc import Iterator

import pytest

from hil.client.session import ClientSession
from hil.errors import DeviceError
from suites.protocol.service.support.hub import Hub


@pytest.fixture
def hub(mcp: ClientSession) -> Iterator[Hub]:
    """Starts afresh, and leaves no tools behind for other suites to find."""
    hub = Hub(mcp)
    hub.require()
    hub.step("reset")
    yield hub
    if hub.offers_tools and not mcp.transcript.needs_health_check:
        with contextlib.suppress(DeviceError):
            hub.step("reset")
