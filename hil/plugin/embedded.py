"""What pytest-embedded does in every run, and must not do in ours."""

import multiprocessing
import os
import threading

import pytest
from pytest_embedded import log, plugin
from pytest_embedded.plugin import _junit_merger_key, _junit_report_path_key

# One of its automatic fixtures raises the first in every test, and pyserial the second for a remote port.
QUIET = pytest.mark.filterwarnings("ignore:record_xml_attribute", "ignore::DeprecationWarning:serial.rfc2217")


def leave_junit_to_the_controller(config: pytest.Config) -> None:
    """In a worker, it would end by editing a JUnit file that is not written yet."""
    if _junit_merger_key in config.stash:
        config.stash[_junit_merger_key].junit_path = config.stash[_junit_report_path_key] = None


def _end_with_the_run() -> None:
    def wait() -> None:
        if run := multiprocessing.parent_process():
            run.join()
            os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


class _SpawnedQueues(log.MessageQueueManager):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(ctx=multiprocessing.get_context("spawn"))

    def start(self) -> None:
        super().start(_end_with_the_run)


def prevent_the_fork() -> None:
    """It forks a process for `dut`'s queue, which would keep our ports and locks, even after a killed run."""
    plugin.MessageQueueManager = _SpawnedQueues


def opens_the_device(item: pytest.Item) -> bool:
    """Whether pytest-embedded may want the serial port, as for a test with `dut` and no mcp fixture."""
    return "serial" in getattr(item, "fixturenames", ())
