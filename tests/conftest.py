import signal

import pytest

from hil.text import SECRETS
from suites.conftest import _mp_manager, _stdout_lock, close_factory_duts, count, parametrize_fixtures
from tests.support import forked_simulator, sampling

__all__ = ["_mp_manager", "_stdout_lock", "close_factory_duts", "count", "parametrize_fixtures"]

forked_simulator.install()

# A shell starts background jobs with Ctrl-C ignored, and the runs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_secrets_of_earlier_tests():
    SECRETS.clear()


def pytest_report_header():
    return f"matrices: MCP_TESTS_SAMPLE={sampling.seed()}"
