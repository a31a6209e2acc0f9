"""Several cases in flight."""

import json
import shlex
import sys
from types import SimpleNamespace

import pytest

from hil.fuzz.budget import QUICK
from hil.fuzz.investigator import Finding, Investigator
from hil.fuzz.sender import IN_FLIGHT, OVERLAP
from hil.fuzz.surface import Surface
from hil.fuzz.target import CRASH, Symptom
from hil.fuzz.traits import Cause
from hil.fuzz_runner.corpus import save_case
from tests.fuzz.planted import FUZZ, call, saved_steps
from tests.support.fragile_server import short_waits
from tests.support.peers import HERE, free_port, serving
from tests.support.runs import run_command, run_pytest


def device(tmp_path, *fault):
    command = [sys.executable, str(HERE / "racy_server.py"), "{port}", str(tmp_path / "log"), *fault]
    return [f"--mcp-command={shlex.join(command)}", "--mcp-endpoint=/mcp", "--mcp-allow-tool=*"]


@pytest.mark.parametrize("habit", ["keeps-alive", "closes"])
def test_only_calls_of_read_only_tools_overlap(tmp_path, habit):
    run = run_pytest(tmp_path, FUZZ, "--mcp-fuzz-budget=200", *device(tmp_path, habit))
    assert set((tmp_path / "log").read_text().split()) == {"read"}
    assert next(each.data for each in run.results.outcomes if each.data)["cases"] == 200
    assert "requests that overlap" not in run.output


def test_a_crash_under_overlap_is_a_finding_of_its_own_and_can_be_replayed(tmp_path):
    run = run_pytest(tmp_path, FUZZ, "--mcp-fuzz-budget=200", *device(tmp_path, "exits"))
    crashes = [each.case for each in run.outcomes("failed") if each.requirement == "fuzz.no-crash"]
    assert crashes == ["requests that overlap"], run.output
    (saved,) = (run.folder / "corpus").glob("requests-that-overlap*")
    assert run_command("mcp-hil", "replay", saved, *device(tmp_path, "exits"), cwd=tmp_path).code == 1
    assert run_command("mcp-hil", "replay", saved, *device(tmp_path), cwd=tmp_path).code == 0


@pytest.mark.parametrize(
    ("overlapped", "frame", "is_the_same"), [(True, "a", True), (True, "b", False), (False, "a", False)]
)
def test_a_race_explains_its_earlier_crash_that_did_not_come_back(overlapped, frame, is_the_same):
    driver = SimpleNamespace(surface=Surface("2025-11-25"), target=SimpleNamespace(is_gone=False))
    found = Investigator(driver, QUICK, print, ())
    found.conclude(Symptom(CRASH, "", certain=True, overlapped=overlapped, backtrace=[frame]), None, [()])
    race = Finding(Symptom(CRASH, "", backtrace=["a"]), Cause(OVERLAP, {}), (), confirmed=False)
    found.absorb_unexplained(race)
    assert (len(found.findings), race.count) == ((0, 2) if is_the_same else (1, 1))


def test_a_handler_meets_itself_however_few_of_the_cases_are_for_it(tmp_path):
    run = run_pytest(tmp_path, FUZZ, "--mcp-fuzz-budget=5", *device(tmp_path, "lists-from-one-buffer"))
    findings = [(each.requirement, each.case) for each in run.outcomes("failed")]
    assert findings == [("fuzz.well-formed-reply", OVERLAP)], run.output


def fuzz_from_afar(tmp_path, requirement, *faults):
    """The server is too slow to be near, and has neither a console nor a reset."""
    port = free_port()
    command = [sys.executable, HERE / "racy_server.py", str(port), tmp_path / "log", *faults]
    options = [short_waits(tmp_path), "--mcp-timeout=2", "--mcp-fuzz-budget=50"]
    with serving(command, port, "/mcp") as url:
        run = run_pytest(tmp_path, FUZZ, f"--mcp-url={url}", *options)
    (finding,) = [each for each in run.outcomes("failed") if each.requirement == requirement]
    return run, finding


def test_a_reboot_under_overlap_is_named_so_with_no_console(tmp_path):
    run, finding = fuzz_from_afar(tmp_path, CRASH, "reboots")
    assert finding.case == OVERLAP, run.output


def test_a_reboot_amid_other_cases_is_shrunk_with_no_console(tmp_path):
    run, finding = fuzz_from_afar(tmp_path, CRASH, "reboots-on-long-text")
    (step,) = saved_steps(run, finding)
    assert len(json.loads(step.payload)["params"]["name"]) == 97, run.output


def test_a_crash_for_good_under_overlap_is_laid_to_no_single_case(tmp_path):
    run, finding = fuzz_from_afar(tmp_path, CRASH, "dies")
    has_the_input = any(rb"\u0001" in step.payload for step in saved_steps(run, finding))
    assert (finding.case, has_the_input) == (IN_FLIGHT, True), run.output


def fuzz_until_it_hangs(tmp_path, *faults):
    run, finding = fuzz_from_afar(tmp_path, "fuzz.no-hang", "hangs", *faults)
    return run, finding.case, [rb"\u0001" in step.payload for step in saved_steps(run, finding)]


def test_a_hang_under_overlap_with_no_reset_shows_its_input_among_those_in_flight(tmp_path):
    run, name, has_the_input = fuzz_until_it_hangs(tmp_path, "garbles")
    assert (name, any(has_the_input)) == (IN_FLIGHT, True), run.output
    # This came before the hang, in the same block, and could not be sent again.
    assert "fuzz.well-formed-reply" in run.broken(), run.output


def test_the_run_after_such_a_hang_goes_one_at_a_time_and_names_the_input(tmp_path):
    corpus = tmp_path / "report/corpus"
    save_case(corpus, "fuzz.no-hang", IN_FLIGHT, "streamable-http", "2025-11-25", (call("read"),))
    run, name, has_the_input = fuzz_until_it_hangs(tmp_path)
    assert ("a character to escape" in name, has_the_input) == (True, [True]), run.output
