"""One xdist worker for each board of a rack. Each is sent every test, and runs those that it claims."""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from hil.errors import ConfigError
from hil.plugin import options
from hil.plugin.reporter import Reporter
from hil.rack.boards import read_rack
from hil.rack.scheduling import Claims

BOARD, CLAIMS, BENCH_ERROR = (
    "mcp_board",
    "mcp_claims",
    "mcp_bench_error",
)  # keys of what workers are told, and tell


def plan_workers(config: pytest.Config) -> None:
    """Overrides -n, unless that is 0."""
    try:
        rack = read_rack(options.all_values(config))
    except ConfigError:
        rack = None  # reported when the session starts
    if not config.pluginmanager.has_plugin("xdist"):
        return
    option = config.option
    if rack is None or len(rack.slots) == 1 or option.numprocesses == 0 or option.usepdb:
        option.dist, option.tx = "no", []
    else:
        option.dist, option.numprocesses = "each", len(rack.slots)
        option.maxworkerrestart = "0"  # the other boards take over instead
        option.tx = [f"popen//id={slot.name}//{BOARD}={slot.name}" for slot in rack.slots]


class Controller:
    """Starts a worker for each board, and hears how each ended."""

    def __init__(self, config: pytest.Config, reporter: Reporter) -> None:
        self._reporter = reporter
        self._folder = Path(tempfile.mkdtemp(prefix="mcp-hil-claims-"))
        self._unfinished: set[str] = set()
        self._collected = self._worker_died = False
        self._pids: dict[object, int] = {}
        config.add_cleanup(lambda: shutil.rmtree(self._folder, ignore_errors=True))

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput |= {BOARD: getattr(node.gateway.spec, BOARD), CLAIMS: str(self._folder)}
        self._pids[node] = node.gateway._rinfo().pid

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._collected:
            self._collected, self._unfinished = True, set(ids)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._unfinished.discard(nodeid)
        if self._session.shouldfail:  # -x, which xdist cannot apply to tests that it has already sent
            Claims(self._folder).stop()

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._pids.pop(node, None)
        board = node.workerinput[BOARD]
        if error:
            self._worker_died = True
            Claims(self._folder).withdraw(board)
            self._reporter.add_bench_error("Its worker process died.", board)
        elif bench_error := node.workeroutput.get(BENCH_ERROR):
            self._reporter.add_bench_error(bench_error, board)
        if self._worker_died and self._unfinished and not self._pids:
            first = min(self._unfinished)
            self._reporter.add_bench_error(
                f"Tests with no result: {len(self._unfinished)}, such as {first}.", ""
            )

    def pytest_keyboard_interrupt(self) -> None:
        Claims(self._folder).stop()
        for pid in self._pids.values():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGTERM)
