"""What release 0.1.0 wrote, and what was written from its manual, still works. Never edit format_1/."""

import json
import shutil
from pathlib import Path

import pytest

from hil.cli.main import main
from hil.config.profile import load_profile
from hil.rack.inventory import load_inventory
from hil.report.results import load_results
from tests.support.runs import run_pytest

STORED = Path(__file__).parent / "format_1"
IDS = ["suites/protocol/server/test_ids.py", "-k", "response-id"]


def test_results_open_whole():
    stored, results = (
        json.loads((STORED / "report/results.json").read_text()),
        load_results(STORED / "report"),
    )
    kept = {"requirement", "case", "status", "findings", "traffic", "rerun", "perf"}
    assert [outcome.model_dump(mode="json", include=kept) for outcome in results.outcomes] == [
        {key: outcome[key] for key in kept} for outcome in stored["outcomes"]
    ]
    assert (results.exit_code, results.devices[0].server) == (1, stored["devices"][0]["server"])


def test_results_are_drawn_and_compared(tmp_path):
    folder = shutil.copytree(STORED / "report", tmp_path / "report")
    assert main(["report", str(folder), "-o", str(folder)]) == 0
    assert "came back as 2147483647" in (folder / "report.html").read_text("utf-8")
    assert main(["compare", str(STORED / "report"), str(folder)]) == 0


def test_a_written_profile_opens_whole():
    profile = load_profile(str(STORED / "written.toml"))
    assert profile.allow_tools == ("vent.*", "read_climate")
    assert profile.endpoints == {"streamable-http": ":8080/mcp"}
    assert (profile.limits.sockets, profile.hints.arguments["vent.open"]["side"]) == (7, "north")
    assert [known.reason for known in profile.known_failures] == [
        "cJSON prints large numbers with 15 digits."
    ]


def test_an_inventory_opens_whole():
    boards = load_inventory(STORED / "inventory.toml").boards
    assert [(board.name, board.chip) for board in boards] == [
        ("s3-a", "esp32s3"),
        ("c6-a", "esp32c6"),
        ("c3-remote", "esp32c3"),
    ]
    assert boards[2].port == "rfc2217://pi.lab:4000"


@pytest.mark.slow
def test_an_accepted_profile_still_excuses_its_failures(tmp_path):
    profile = f"--mcp-profile={STORED / 'accepted.toml'}"
    run = run_pytest(tmp_path, *IDS, "--mcp-sim-fault=id-kept-in-int32", profile)
    assert (run.code, len(run.outcomes("known"))) == (0, 4), run.output


@pytest.mark.slow
def test_results_can_be_accepted(tmp_path):
    assert main(["accept", str(STORED / "report"), str(tmp_path / "device.toml")]) == 0
    profile = f"--mcp-profile={tmp_path / 'device.toml'}"
    run = run_pytest(tmp_path, *IDS, "--mcp-sim-fault=id-kept-in-int32", profile)
    assert (run.code, len(run.outcomes("known"))) == (0, 4), run.output


@pytest.mark.slow
@pytest.mark.parametrize(("profile", "code"), [([], 1), ([f"--mcp-profile={STORED / 'accepted.toml'}"], 0)])
def test_a_saved_case_still_crashes_its_firmware(tmp_path, profile, code):
    corpus = shutil.copytree(STORED / "corpus", tmp_path / "corpus")
    replay = ["suites/protocol/fuzz", f"--mcp-fuzz-corpus={corpus}", "--mcp-fuzz-budget=0", *profile]
    run = run_pytest(tmp_path, *replay, "--mcp-sim-fault=argument-overflows-buffer")
    crashes = [outcome.requirement for outcome in run.outcomes("failed", "known")]
    assert (run.code, crashes) == (code, ["fuzz.no-crash"]), run.output


@pytest.mark.slow
def test_a_users_tests(tmp_path):
    shutil.copy(STORED / "user_project/own_tests.py", tmp_path / "test_own.py")
    run = run_pytest(tmp_path, "test_own.py", "--mcp-allow-tool=self.*", cwd=tmp_path)
    own = [outcome.status for outcome in run.results.outcomes if not outcome.rule]
    assert (run.code, own) == (0, ["passed"] * 5), run.output
