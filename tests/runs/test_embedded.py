"""Beside pytest-embedded: its --embedded-services, and its `dut`."""

import shlex
import sys

import pytest

from hil.config.settings import read_settings
from hil.errors import ConfigError
from tests.support.mock_board import make_build, mock_board
from tests.support.runs import run_pytest

BOTH = r"""
def test_both(mcp, dut):
    dut.expect(r"rst:0x1 \(POWERON")
    dut.expect(r"@hil ready.*\r\n")
    dut.write('{"jsonrpc": "2.0", "id": "typed", "method": "ping"}')
    dut.expect('"id": ?"typed"')
    assert not mcp.call_tool("hil.echo_string", {"value": "x"}).refused
"""
ONLY_DUT = """
def test_only_dut(dut):
    dut.serial.hard_reset()
    dut.expect("@hil ready")

def test_mcp_again(mcp):
    assert mcp.tools()
"""
PROMPT = """
import pathlib
from hil.text import SECRETS

def test_prompt(mcp_context, dut):
    SECRETS.add("correct horse")
    for piece in (b"password: correct ", b"horse\\r\\nesp> "):
        mcp_context.board.feed.feed(piece)
    dut.expect_exact("password: ***\\r\\nesp> ")
    assert "correct" not in pathlib.Path(dut.logfile).read_text()
"""


def run_own(tmp_path, tests, *arguments, **where):
    (tmp_path / "test_mine.py").write_text(tests)
    return run_pytest(
        tmp_path, "test_mine.py", f"--root-logdir={tmp_path}", *arguments, cwd=tmp_path, **where
    )


@pytest.mark.parametrize(
    ("services", "more", "advice"),
    [
        ("esp,idf", {}, "--target"),
        ("esp,arduino", {}, "--target"),
        ("idf,qemu", {}, "--target"),
        ("serial", {}, "--target"),
        ("serial", {"--port": "/dev/null"}, "--target"),
        ("esp,arduino", {"--target": "esp32"}, "--app-path"),
        ("idf,wokwi", {"--target": "esp32"}, "--mcp-command"),
        ("esp,idf|esp,idf", {"--target": "esp32"}, "one device"),
        ("esp,ifd", {"--target": "esp32"}, "idf"),
    ],
)
def test_services_never_select_the_simulator(services, more, advice):
    with pytest.raises(ConfigError, match=advice):
        read_settings({"--embedded-services": services, **more})


def test_services_select_the_real_thing(tmp_path, monkeypatch):
    def chosen(services, **more):
        bench = read_settings({"--embedded-services": services, "--target": "esp32c3", **more}).bench
        return bench.chip, bench.qemu, bench.skip_autoflash

    monkeypatch.chdir(tmp_path)
    assert chosen("ESP, idf") == chosen("esp,arduino", **{"--build-dir": "b"}) == ("esp32c3", False, False)
    assert chosen("idf,qemu") == ("esp32c3", True, False)
    assert chosen("esp") == ("esp32c3", False, True)
    (tmp_path / "CMakeLists.txt").touch()
    with pytest.raises(ConfigError, match="which firmware"):
        chosen("esp,idf")


@pytest.mark.slow
def test_a_run_with_services_and_no_chip_is_refused(tmp_path):
    run = run_pytest(tmp_path, "--embedded-services", "esp,idf", "suites/protocol/server/test_ping.py")
    assert (run.code, "needs a chip" in run.output) == (4, True), run.output


@pytest.mark.slow
def test_a_test_that_is_parametrized_with_a_chip_does_not_pass_on_the_simulator(tmp_path):
    tests = (
        "import pytest\n@pytest.mark.parametrize('target', ['esp32'], indirect=True)\ndef test_it(mcp): pass"
    )
    run = run_own(tmp_path, tests)
    assert (run.code, "Add --target" in run.output) == (1, True), run.output


@pytest.mark.slow
def test_dut_on_the_simulator_sees_prompts_and_no_secret(tmp_path):
    run = run_own(tmp_path, BOTH + PROMPT)
    assert (run.code, [o.case for o in run.outcomes("passed") if not o.rule]) == (0, ["both", "prompt"]), (
        run.output
    )


@pytest.mark.slow
def test_dut_on_a_command(tmp_path):
    command = shlex.join([sys.executable, "-m", "hil.sim", "--port={port}"])
    run = run_own(tmp_path, BOTH, f"--mcp-command={command}")
    assert (run.code, run.results.outcomes[0].status) == (0, "passed"), run.output


@pytest.mark.slow
def test_dut_on_a_board_with_and_without_mcp(tmp_path):
    build = make_build(tmp_path / "build", "esp32s3")
    with mock_board("esp32s3") as board:
        bench = ["--embedded-services=esp", "--target=esp32s3", f"--port={board.url}", f"--build-dir={build}"]
        run = run_own(tmp_path, BOTH + ONLY_DUT, *bench)
    assert (run.code, board.flashes) == (0, 1), run.output
    assert [o.case for o in run.outcomes("passed") if not o.rule] == ["both", "mcp_again"]
