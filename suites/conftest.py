"""Fixtures for all the suites."""

from collections.abc import Iterator

import platformdirs
import pytest


@pytest.fixture
def hypothesis_cache() -> Iterator[None]:
    """Keeps Hypothesis's files out of the current folder. Importing a strategy already writes some."""
    from hypothesis.configuration import set_hypothesis_home_dir

    set_hypothesis_home_dir(platformdirs.user_cache_path("mcp-hil") / "hypothesis")
    yield
    set_hypothesis_home_dir(None)


def _nothing() -> None:
    pass


# In place of pytest-embedded's automatic fixtures, which bring 49 into every check and start two processes.
count, parametrize_fixtures, close_factory_duts, _mp_manager, _stdout_lock = (
    pytest.fixture(_nothing, scope="session") for _ in range(5)
)
