"""The service suite, run as a user runs it."""

import json

import pytest

from hil.data import FIRMWARE
from hil.wire.requirements import catalogue
from tests.support.runs import run_pytest

SUITE = "suites/protocol/service"
SEQUENCES = f"{SUITE}/test_sequences.py"
REQUIREMENTS = {name for name in catalogue() if name.startswith("service.")}
TRANSPORTS = {"http", "sse", "websocket", "uart", "stdio", "sdio"}
SDIO_PACKET_BYTES = 4092


def checks(run, *statuses):
    return [outcome for outcome in run.outcomes(*statuses) if outcome.requirement in REQUIREMENTS]


@pytest.mark.slow
def test_the_simulator_passes_every_check(tmp_path):
    run = run_pytest(tmp_path, SUITE, "--mcp-strict")
    assert (run.code, checks(run, "skipped")) == (0, []), run.output
    assert {outcome.requirement for outcome in checks(run, "passed")} == REQUIREMENTS


@pytest.mark.slow
def test_it_runs_on_each_transport_of_esp_service_whatever_else_is_named(tmp_path):
    named = [f"--mcp-transport={name}" for name in ("streamable-http", *sorted(TRANSPORTS))]
    run = run_pytest(tmp_path, f"{SUITE}/test_tools.py", *named, "--mcp-revision=2025-11-25", "--mcp-strict")
    assert (run.code, {outcome.transport for outcome in checks(run, "passed")}) == (0, TRANSPORTS), run.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("--mcp-firmware=mcp_server", "add --mcp-firmware service_hub"),
        ("--mcp-transport=streamable-http", "add --mcp-transport"),
    ],
)
def test_a_skip_says_what_would_enable_it(tmp_path, option, advice):
    run = run_pytest(
        tmp_path, f"{SUITE}/test_manager.py", "suites/protocol/server/test_ids.py", option, "-rs"
    )
    assert (run.code, checks(run, "passed"), advice in run.output) == (0, [], True), run.output


@pytest.mark.slow
def test_the_simulated_hub_conforms(tmp_path):
    run = run_pytest(tmp_path, "-m", "conformance", "--mcp-firmware=service_hub")
    assert (run.code, run.broken()) == (0, {"sse.authenticated", "compat.object-properties"}), run.output
    assert {outcome.transport for outcome in run.outcomes("passed")} >= TRANSPORTS


@pytest.mark.slow
def test_sequences_leave_a_single_wrong_step_to_the_table(tmp_path):
    run = run_pytest(tmp_path, SEQUENCES, "--mcp-sim-fault=paused-counts-as-running")
    assert (run.code, len(checks(run, "passed"))) == (0, 1), run.output


@pytest.mark.slow
def test_a_wrong_sequence_is_shrunk(tmp_path):
    run = run_pytest(tmp_path, SEQUENCES, "--mcp-sim-fault=second-start-fails")
    [finding] = [finding for outcome in checks(run, "failed") for finding in outcome.findings]
    assert "start in INITIALIZED returned ESP_FAIL" in finding
    assert finding.count(";") < 8, finding  # it is first met in 12 steps


def test_the_list_of_tools_fits_one_sdio_packet():
    files = (FIRMWARE / "service_hub/main/tools").glob("*.json")
    tools = [tool for file in files for tool in json.loads(file.read_bytes())]
    reply = {"jsonrpc": "2.0", "id": 2**31, "result": {"tools": tools}}
    assert 0 < len(tools) < len(json.dumps(reply, separators=(",", ":"))) < SDIO_PACKET_BYTES
