"""Fixtures for all the suites."""

from collections.abc import Iterator

import platformdirs
import pytest

from hil.device.context import CheckContext
from hil.errors import SkipCheck


@pytest.fixture
def hypothesis_cache() -> Iterator[None]:
    """Keeps Hypothesis's files out of the current folder. Importing a strategy already writes some."""
    from hypothesis.configuration import set_hypothesis_home_dir

    set_hypothesis_home_dir(platformdirs.user_cache_path("mcp-hil") / "hypothesis")
    yield
    set_hypothesis_home_dir(None)


@pytest.fixture
def own_connection(mcp_context: CheckContext) -> None:
    """For a check that opens, closes or breaks connections, or writes their bytes itself."""
    if mcp_context.settings.listen:
        raise SkipCheck("it needs a connection of its own, and this device dials only one")


def _nothing() -> None:
    pass


# In place of pytest-embedded's automatic fixtures, which bring 49 into every check and start two processes.
count, parametrize_fixtures, close_factory_duts, _mp_manager, _stdout_lock = (
    pytest.fixture(_nothing, scope="session") for _ in range(5)
)
