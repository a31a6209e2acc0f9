"""What changes a whole pytest run, and so must be kept from a run of the suites."""

import gc
import os
import signal

import pytest

from tests.support import forking, order, sampling

forking.install()

# A shell starts background jobs with Ctrl-C ignored, and the runs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header():
    return f"matrices: MCP_TESTS_SAMPLE={sampling.seed()}"


def pytest_xdist_auto_num_workers():
    """The tests wait for about two thirds of their time."""
    return min(16, 1 + 3 * (os.cpu_count() or 1))


def pytest_configure(config):
    if config.getoption("dist") == "load":
        config.option.dist = (
            "loadgroup"  # it hands tests out singly, so no worker is left with many slow ones
        )
    config.option.loadscopereorder = False  # it would put large groups before long tests
    config.option.loadgroup = hasattr(config, "workerinput")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With -n, the tests that share a module's fixture go to one worker."""
    for item in items:
        for name, definitions in item._fixtureinfo.name2fixturedefs.items():
            if definitions[-1].scope == "module":
                item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{name}"))
                break
    items.sort(key=order.rank)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go over all that the test files import


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("MCP_TESTS_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (MCP_TESTS_NO_SKIPS is set)"
    return report
