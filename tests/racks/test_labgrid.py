"""A real labgrid coordinator and exporter, on loopback, lend a mock board."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from hil.rack.labgrid import CLIENT_VARIABLE
from tests.racks.mock_rack import HOLDS, PING, mock_rack, wait_until
from tests.support.peers import free_port
from tests.support.runs import run_pytest, start_pytest

CLIENT = os.environ.get(CLIENT_VARIABLE, "")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CLIENT, reason=f"set {CLIENT_VARIABLE} to labgrid-client, in its own environment"),
]
RESOURCES = """
board:
  NetworkSerialPort: {{host: 127.0.0.1, port: {port}}}
  NetworkPowerPort: {{model: rest, host: "{switch}", index: 0}}
"""


class Labgrid:
    def __init__(self, rack, coordinator):
        self.rack, self.board = rack, rack.boards["lent"]
        self.env = {CLIENT_VARIABLE: CLIENT, "LG_COORDINATOR": coordinator, "no_proxy": "127.0.0.1"}

    def client(self, *words):
        environment = os.environ | self.env
        return subprocess.run([CLIENT, *words], env=environment, capture_output=True, text=True, timeout=60)

    def is_free(self):
        acquired = "acquired: None" not in self.client("-p", "desk", "show").stdout
        return not acquired and not self.client("reservations").stdout


@contextlib.contextmanager
def serving(folder, program, *arguments):
    with (folder / f"{program}.log").open("wb") as log:
        process = subprocess.Popen([Path(CLIENT).with_name(program), *arguments], cwd=folder, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def labgrid(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("labgrid"), f"127.0.0.1:{free_port()}"
    with (
        mock_rack(folder, {"lent": "esp32s3"}) as rack,
        serving(folder, "labgrid-coordinator", "-l", address),
    ):
        pool = Labgrid(rack, address)
        resources = RESOURCES.format(port=pool.board.url.rpartition(":")[2], switch=f"{rack.url}/lent")
        (folder / "resources.yaml").write_text(resources)
        wait_until(lambda: pool.client("-p", "desk", "create").returncode == 0)
        exporter = ["-c", address, "--name", "host", "--hostname", "127.0.0.1", "resources.yaml"]
        with serving(folder, "labgrid-exporter", *exporter):
            pool.client("-p", "desk", "add-match", "host/board/*").check_returncode()
            pool.client("-p", "desk", "set-tags", "chip=esp32s3").check_returncode()
            wait_until(lambda: pool.client("resources").stdout.count("host/board/") == 2)
            rack.write_inventory([{"name": "lent", "chip": "esp32s3", "labgrid": "chip=esp32s3"}])
            yield pool


def test_a_place_is_lent_switched_and_given_back(tmp_path, labgrid):
    labgrid.board.latch_up()
    run = run_pytest(tmp_path, *labgrid.rack.options, PING, env=labgrid.env)
    assert (run.code, labgrid.board.power_cycles, labgrid.is_free()) == (0, 1, True), run.output


def test_a_run_queues_and_the_place_is_given_back_after_ctrl_c_and_after_sigkill(tmp_path, labgrid):
    (tmp_path / "test_holds.py").write_text(HOLDS)
    arguments, holding = [*labgrid.rack.options, tmp_path / "test_holds.py"], tmp_path / "holding"
    with start_pytest(tmp_path / "a", *arguments, env=labgrid.env) as first:
        wait_until(holding.exists)
        holding.unlink()
        with start_pytest(tmp_path / "b", *arguments, env=labgrid.env) as second:
            wait_until(lambda: "Waiting for another run" in second.output)
            assert (holding.exists(), labgrid.is_free()) == (False, False)
            os.killpg(first.process.pid, signal.SIGINT)
            assert first.finish().code == 2
            wait_until(lambda: holding.exists() or second.process.exitcode is not None)
            assert holding.exists(), second.output
            second.process.kill()
    wait_until(labgrid.is_free, 60)


def test_tags_that_no_place_has_are_not_waited_for(tmp_path, labgrid):
    (tmp_path / "bench.toml").write_text('[[boards]]\nname = "x"\nchip = "esp32s3"\nlabgrid = "rack=z"\n')
    run = run_pytest(tmp_path, f"--mcp-bench={tmp_path}/bench.toml", PING, env=labgrid.env)
    assert (run.code, "No labgrid place has the tags rack=z" in run.output) == (10, True), run.output
