"""pytest also loads this for a run of the suites, after an option such as `--port /dev/ttyUSB0`."""

import os
from pathlib import Path

import pytest

from hil.text import SECRETS
from suites.conftest import _mp_manager, _stdout_lock, close_factory_duts, count, parametrize_fixtures
from tests.support import sampling

__all__ = ["_mp_manager", "_stdout_lock", "close_factory_duts", "count", "parametrize_fixtures"]

# It needs a checkout of the spec. `tox -e all` insists on one.
collect_ignore = [] if sampling.EVERYTHING or "MCP_SPEC_DIR" in os.environ else ["wire/test_spec_links.py"]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    if config.getoption("file_or_dir") or config.invocation_params.dir.is_relative_to(Path(__file__).parent):
        config.pluginmanager.import_plugin("tests.support.plugin")


@pytest.fixture(autouse=True)
def _no_secrets_of_earlier_tests():
    SECRETS.clear()
