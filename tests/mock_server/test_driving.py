"""Making client firmware connect: the profile's [client], and firmware that calls when it boots."""

import contextlib
import socket

import pytest

from hil.client.transcript import Transcript
from hil.config.firmware import Firmware
from hil.config.profile import load_profile
from hil.config.settings import read_settings
from hil.device.client_device import ClientDevice
from hil.errors import BenchError, ConfigError
from hil.mock_server.script import Script
from tests.support.peers import free_port
from tests.support.runs import run_pytest


def profile(tmp_path, table):
    (path := tmp_path / "client.toml").write_text(f"[client]\n{table}")
    return str(path)


def simulated_client(tmp_path, table):
    settings = read_settings({"--mcp-profile": profile(tmp_path, table), "--mcp-report": tmp_path})
    return contextlib.closing(ClientDevice(settings, Firmware("mcp_client"), print))


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("", "give connect"),
        ("connect = 'go'", "give connect"),
        ("connect = 'go {uri}'", "{uri} is not a placeholder"),
        ("url = 'https://192.168.1.10/mcp'", "plain HTTP"),
        ("url = 'http://0.0.0.0:8080/mcp'", "not 0.0.0.0"),
        ("url = 'http://my-laptop:8080/mcp'", "IPv4 address"),
        ("connect = 'go {url}'\ndone = '('", "not a regular expression"),
        ("connect = 'go {url}'\ndone = 'x*'", "matches every line"),
        ("connect = 'go {url}'\ntoken = 'abc.def'", "environment variable"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, table, complaint):
    with pytest.raises(ConfigError, match="client") as raised:
        load_profile(profile(tmp_path, table))
    assert complaint in str(raised.value)


def test_a_table_as_people_write_it(tmp_path):
    client = load_profile(
        profile(tmp_path, """connect = '{"go": "{URL}"}'\nurl = '192.168.1.10/mcp'""")
    ).client
    assert (client.connect, client.url) == ('{"go": "{url}"}', "http://192.168.1.10:80/mcp")


def test_firmware_with_a_fixed_url_is_reset_for_each_visit(tmp_path):
    url = f"http://127.0.0.1:{free_port()}/fixed"
    with simulated_client(tmp_path, f"url = '{url}'\nquiet_s = 1") as device:
        console = device.board.console

        def call_at_boot(line):
            if line.startswith(b"@hil ready"):
                console.write(f"connect {url} 9000\n")

        console.subscribe(call_at_boot)
        mark = console.mark()
        runs = [device.run(Script(), Transcript()) for _ in range(2)]
        assert sum(line.startswith("rst:") for line in console.lines(mark)) == 2
    assert [run.steps[:3] for run in runs] == [["initialize", "notifications/initialized", "tools/list"]] * 2


def test_the_server_listens_only_where_the_device_is(tmp_path):
    with simulated_client(tmp_path, "connect = 'connect {url} 9000'") as device:
        assert device.url.host == "127.0.0.1"
        # That would fail if the server had the port on every address.
        socket.create_server(("127.0.0.2", device.url.port)).close()


def test_a_port_in_use_is_bench_trouble(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BenchError, match="Cannot serve on"):
        simulated_client(tmp_path, f"url = '127.0.0.1:{taken.getsockname()[1]}'")


@pytest.mark.slow
def test_a_client_that_never_calls_is_bench_trouble(tmp_path):
    wrong = profile(tmp_path, "connect = 'dial {url}'\ntimeout_s = 0.1")
    run = run_pytest(tmp_path, "suites/protocol/client", f"--mcp-profile={wrong}", "--mcp-timeout=0.5")
    assert (run.code, run.output.count("The firmware did not call")) == (10, 1), run.output


@pytest.mark.slow
def test_a_server_skips_every_check_for_one_reason(tmp_path):
    run = run_pytest(tmp_path, "suites/protocol/client", "--mcp-firmware=mcp_server")
    [(status, reason)] = {(outcome.status, outcome.reason) for outcome in run.results.outcomes}
    assert (status, "--mcp-firmware mcp_client" in reason) == ("skipped", True)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["reads-only-json", "reads-only-streams", "no-session-header"])
def test_one_defect_is_reported_once(tmp_path, fault):
    selection = ["-k", "not (bad_replies or leaks or pair)"]
    run = run_pytest(tmp_path, "suites/protocol/client", *selection, f"--mcp-sim-fault=client-{fault}")
    assert len(run.broken()) == 1, run.output
    assert "\n1 failed," in run.output
