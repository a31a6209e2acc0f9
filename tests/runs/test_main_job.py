"""`pytest --target`, through real esptool and pytest-embedded-idf, on a mock board."""

import shlex
import signal
import subprocess
import time

import psutil
import pytest

from hil.data import ROOT
from tests.support.mock_board import make_build, mock_board
from tests.support.peers import free_port
from tests.support.runs import clean_environment, pytest_command, run_command, run_pytest
from tests.support.sampling import EVERYTHING

pytestmark = pytest.mark.slow

IDS = "suites/protocol/server/test_ids.py"
WIFI = {"MCP_HIL_WIFI_SSID": "lab", "MCP_HIL_WIFI_PASSWORD": "correct horse"}
EVERY_TOOL_BRIEFLY = ["--mcp-allow-tool", "*", "--mcp-fuzz-budget", "300"]
SOME = "test_ids.py or test_tool_ or test_malformed.py or test_origin.py or test_fuzz.py or (timing and boot)"
ON_WIFI = ["--wifi", "lab:correct horse"]


@pytest.fixture
def build(tmp_path):
    return make_build(tmp_path / "build", "esp32s3")


def on(board, build, chip="esp32s3"):
    # Spaced, as people type it: pytest then takes the folder for a test path and loses pytest.ini.
    return ["--target", chip, "--port", board.url, "--build-dir", str(build)]


def test_flash_boot_and_pass_then_do_not_flash_again(tmp_path, build):
    with mock_board("esp32s3", ON_WIFI) as board:
        first = run_pytest(
            tmp_path, *on(board, build), *EVERY_TOOL_BRIEFLY, "-k", "" if EVERYTHING else SOME, env=WIFI
        )
        broken = first.broken() - {"http.authenticated", "sse.authenticated"}
        assert (first.code, broken, board.flashes) == (0, set(), 1), first.output
        assert len(first.outcomes("passed")) > 100
        assert "Tested: an esp32s3 board on rfc2217://" in first.output
        assert "correct horse" not in first.output + "".join(f.read_text() for f in first.folder.glob("*.*"))

        second = run_pytest(tmp_path, *on(board, build), IDS, env=WIFI)
        assert (second.code, board.flashes, second.results.devices[0].flashed) == (0, 1, False)


def test_a_panic_fails_exactly_one_test_and_its_rerun_line_works(tmp_path, build):
    with mock_board("esp32s3", ["--fault", "panic-on-first-ping-with-empty-id"]) as board:
        run = run_pytest(tmp_path, *on(board, build), "-k", "test_ids.py or test_tool_list.py")
        [crash] = run.outcomes("failed")
        assert (run.code, crash.broke, bool(crash.backtrace)) == (1, "robustness.no-crash", True)
        assert any(label == "sent" and '"id":"",' in text for label, text in crash.traffic)
        later = run.results.outcomes[run.results.outcomes.index(crash) + 1 :]
        assert {"passed"} <= {outcome.status for outcome in later} <= {"passed", "skipped", "warning"}

    with mock_board("esp32s3", ["--fault", "panic-on-first-ping-with-empty-id"]) as other:
        command = shlex.split(crash.rerun.replace(board.url, other.url))
        again = run_command(*command, f"--mcp-report={tmp_path / 'again'}", cwd=ROOT)
    assert (again.code, "collected 1 item" in again.output) == (1, True), again.output


def test_a_running_device_with_its_console(tmp_path, build):
    port = free_port()
    arguments = ["--fault", "panic-on-first-ping-with-empty-id", "--port", str(port)]
    with mock_board("esp32s3", arguments, running=build) as board:
        run = run_pytest(tmp_path, f"--mcp-url=127.0.0.1:{port}/mcp_server", "--port", board.url, IDS)
    assert ([outcome.broke for outcome in run.outcomes("failed")], board.flashes) == (
        ["robustness.no-crash"],
        0,
    )


@pytest.mark.parametrize(
    ("chip", "sim_args", "code", "message"),
    [
        ("esp32c3", [], 10, "esp32c3"),
        ("esp32s3", ["--wifi", "lab:another"], 10, "MCP_HIL_WIFI_PASSWORD"),
        ("esp32s3", ["--fault", "boot-loop"], 1, "boot loop"),
    ],
    ids=["wrong-chip", "wrong-password", "boot-loop"],
)
def test_a_board_that_does_not_come_up(tmp_path, build, chip, sim_args, code, message):
    with mock_board(chip, sim_args) as board:
        run = run_pytest(tmp_path, *on(board, build), env=WIFI)
    assert (run.code, message in run.output, "Traceback" in run.output) == (code, True, False), run.output
    assert not run.outcomes("passed")


def test_no_board_never_falls_back_to_the_simulator(tmp_path, build):
    run = run_pytest(tmp_path, "--target=esp32s3", f"--build-dir={build}", f"--port={tmp_path / 'ttyUSB0'}")
    assert (run.code, run.output.count("Next step:"), run.results.devices) == (10, 1, [])


def test_ctrl_c_leaves_a_report_and_no_process(tmp_path):
    started = tmp_path / "started"
    (tmp_path / "test_mine.py").write_text(
        "import pathlib, time\n"
        "def test_first(mcp): pass\n"
        f"def test_slow(mcp): pathlib.Path({str(started)!r}).touch(); time.sleep(60)\n"
    )
    command = pytest_command(tmp_path / "report")
    with subprocess.Popen(
        command, cwd=tmp_path, env=clean_environment(), stdout=subprocess.DEVNULL
    ) as process:
        deadline = time.monotonic() + 60
        while not started.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 2
    psutil.wait_procs(children, timeout=10)
    assert children
    assert [
        child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE
    ] == []
    assert (tmp_path / "report/results.json").exists()
