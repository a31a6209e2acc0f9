"""Turns off pytest-embedded's automatic fixtures, which no check uses.

They would bring 49 more into every check, and start two processes.
"""

import pytest


def _nothing() -> None:
    pass


count, parametrize_fixtures, close_factory_duts, _mp_manager, _stdout_lock = (
    pytest.fixture(_nothing, scope="session") for _ in range(5)
)
