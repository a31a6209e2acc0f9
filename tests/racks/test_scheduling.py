"""Runs that meet at one board, and runs that are cut short."""

import os
import signal
from xml.etree import ElementTree

import psutil
import pytest

from tests.racks.mock_rack import HOLDS, PING, mock_rack, wait_until
from tests.support.runs import run_pytest, start_pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def holds(tmp_path):
    (tmp_path / "test_holds.py").write_text(HOLDS)
    return tmp_path / "test_holds.py"


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE  # in a container, nobody may reap an orphan
    except psutil.NoSuchProcess:
        return False


def test_a_second_run_waits_for_the_board_and_gets_it_when_the_first_is_killed(tmp_path, holds):
    with (
        mock_rack(tmp_path, {"one": "esp32s3"}) as rack,
        start_pytest(tmp_path / "a", *rack.options, holds) as a,
    ):
        wait_until((tmp_path / "holding").exists)
        with start_pytest(tmp_path / "b", *rack.options, PING) as b:
            wait_until(lambda: "Waiting for another run" in b.output)
            assert (rack.boards["one"].connections, b.process.exitcode) == (1, None)
            children = psutil.Process(a.process.pid).children(recursive=True)
            a.process.kill()
            second = b.finish()
    wait_until(lambda: not any(map(is_running, children)), 30)
    assert (second.code, rack.boards["one"].flashes) == (0, 1), second.output


def test_a_busy_board_is_left_to_its_run(tmp_path, holds):
    with mock_rack(tmp_path, {"one": "esp32s3", "two": "esp32s3"}) as rack:
        by_port = [
            "--target=esp32s3",
            f"--port={rack.boards['one'].url}",
            f"--build-dir={tmp_path}/build/esp32s3",
        ]
        with start_pytest(tmp_path / "a", *by_port, holds):
            wait_until((tmp_path / "holding").exists)
            shared = run_pytest(tmp_path / "b", *rack.options, PING)
            rack.write_inventory([rack.entry("one")], wait_minutes=0)
            impatient = run_pytest(tmp_path / "c", *rack.options, PING)
    assert (shared.code, [device.name for device in shared.results.devices]) == (0, ["two"]), shared.output
    assert (impatient.code, "wait_minutes" in impatient.output) == (10, True), impatient.output
    assert rack.boards["one"].connections == 1


@pytest.mark.parametrize(
    ("chips", "stop"),
    [
        (["esp32s3"], lambda pid: os.kill(pid, signal.SIGTERM)),
        (["esp32s3", "esp32c3"], lambda pid: os.kill(pid, signal.SIGTERM)),
        (["esp32s3", "esp32c3"], lambda pid: os.killpg(pid, signal.SIGINT)),
    ],
    ids=["sigterm", "sigterm-with-workers", "ctrl-c-with-workers"],
)
def test_a_run_that_is_stopped_leaves_its_reports_and_no_process(tmp_path, holds, chips, stop):
    junit = tmp_path / "junit.xml"
    with (
        mock_rack(tmp_path, {chip: chip for chip in chips}) as rack,
        start_pytest(tmp_path / "a", *rack.options, holds, f"--junitxml={junit}", "-v", "-v") as background,
    ):
        wait_until(
            lambda: background.output.count("PASSED") == len(chips) and (tmp_path / "holding").exists()
        )
        children = psutil.Process(background.process.pid).children(recursive=True)
        stop(background.process.pid)
        run = background.finish()
    assert (run.code, run.results.exit_code, run.results.bench_errors) == (2, 2, []), run.output
    assert sorted(o.chip for o in run.outcomes("passed") if not o.rule) == sorted(chips)
    assert "Interrupted" in (run.folder / "report.html").read_text()
    assert ElementTree.parse(junit).find(".//testcase") is not None
    assert psutil.wait_procs(children, timeout=10)[1] == []


def test_workers_may_not_share_one_device(tmp_path):
    with mock_rack(tmp_path, {"one": "esp32s3"}) as rack:
        run = run_pytest(tmp_path, "--target=esp32s3", f"--port={rack.boards['one'].url}", "-n2", PING)
    assert (run.code, "--mcp-bench" in run.output) == (4, True), run.output
