"""One run on a simulator that has several faults at once, so each must be found past the others."""

import pytest

from hil.cli.main import main
from hil.wire.jsonrpc import decode, dig
from tests.fuzz.planted import EXPECTED, FAULTS, FUZZ, REVISION, findings_for, planting, saved_steps
from tests.support.runs import run_command, run_pytest
from tests.support.sampling import EVERYTHING, sample

pytestmark = pytest.mark.slow

_LATER = [
    "echo-is-cut-inside-a-character",
    "fetched-task-works-again",
    "long-cursor-leaks",
    "prompt-argument-off-by-one",
    "second-unsubscribe-frees-twice",
]
_LAST = [
    "client-name-damages-the-heap",
    "empty-completion-is-unanswered",
    "percent-at-end-of-uri-hangs",
    "uri-is-echoed-unescaped",
]
_FIRST = [fault for fault in EXPECTED if fault not in _LATER + _LAST]
# Each group with the cases that seed 1 needs for it, and some to spare.
GROUPS = [([*EXPECTED], 3000)] if EVERYTHING else [(_FIRST, 900), (_LATER, 1650), (_LAST, 2700)]
[(PLANTED, CASES)] = sample(GROUPS, 1)
DEVICE = ["--mcp-timeout=2", *planting(PLANTED)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    options = [FUZZ, REVISION, *DEVICE, f"--mcp-fuzz-budget={CASES}"]
    return run_pytest(tmp_path_factory.mktemp("planted"), *options, timeout=1200)


def replay(path, folder, *arguments):
    return run_command("mcp-hil", "replay", path, *arguments, cwd=folder)


def length_of(name, steps):
    (step,) = steps
    return len(dig(decode(step.payload).value, "params", name).encode())


SEVERAL_MINIMA = {
    "echo-is-cut-inside-a-character": lambda steps: length_of("name", steps) == 65,
    "uri-is-echoed-unescaped": lambda steps: length_of("uri", steps) == 3,
    "fetched-task-works-again": lambda steps: len(steps) == 5,
}


def test_every_fault_has_an_expectation():
    assert {name for name, fault in FAULTS.items() if not fault.transport} == set(EXPECTED)


@pytest.mark.parametrize("fault", PLANTED)
def test_fault_is_found_and_shrunk(run, fault):
    found = findings_for(run, fault)
    assert len(found) == 1, run.output
    steps = saved_steps(run, found[0])
    if minimum := EXPECTED[fault][1]:
        assert steps == minimum
    else:
        assert SEVERAL_MINIMA[fault](steps)


def test_nothing_else_is_found(run):
    assert run.code == 1
    assert len(run.outcomes("failed", "warning")) == len(PLANTED), run.output


def test_the_report_shows_the_findings(run):
    page = (run.folder / "report.html").read_text("utf-8").partition('id="failed"')[2]
    assert [fault for fault in PLANTED if EXPECTED[fault][0] not in page] == []
    assert "mcp-hil replay" in page


def test_saved_cases_fail_again_until_the_firmware_is_mended(run, tmp_path):
    faulty = replay(run.folder / "corpus", tmp_path, *DEVICE)
    assert {o.case for o in faulty.outcomes("failed")} == {o.case for o in run.outcomes("failed")}
    assert faulty.code == 1
    mended = replay(run.folder / "corpus", tmp_path)
    assert mended.code == 0, mended.output


def test_accepted_findings_are_known_and_saved_cases_come_first(run, tmp_path):
    profile = tmp_path / "known.toml"
    assert main(["accept", str(run.folder), str(profile)]) == 0
    profile.write_text(f'allow_tools = "*"\n{profile.read_text("utf-8")}', "utf-8")
    options = [
        f"--mcp-profile={profile}",
        f"--mcp-fuzz-corpus={run.folder / 'corpus'}",
        "--mcp-fuzz-budget=1",
    ]
    again = run_pytest(tmp_path, FUZZ, REVISION, *DEVICE, *options)
    assert again.code == 0, again.output
    assert len(again.outcomes("known")) == len(PLANTED)


def test_a_fault_on_a_serial_line(tmp_path):
    options = ["--mcp-transport=uart", "--mcp-sim-fault=long-line-overflows-buffer", "--mcp-fuzz-budget=100"]
    run = run_pytest(tmp_path, FUZZ, REVISION, *options)
    (finding,) = run.outcomes("failed")
    assert [step.payload for step in saved_steps(run, finding)] == [b"a" * 2048]
