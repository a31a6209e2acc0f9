"""One quick run on a simulator that has all the faults at once, so each must be found past the others."""

import pytest

from hil.cli.main import main
from hil.wire.jsonrpc import decode, dig
from tests.fuzz.planted import ALL_AT_ONCE, EXPECTED, FAULTS, REVISION, findings_for, saved_steps
from tests.support.runs import run_command, run_pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_pytest(tmp_path_factory.mktemp("planted"), *ALL_AT_ONCE, timeout=1200)


def replay(path, folder, *arguments):
    return run_command("mcp-hil", "replay", path, *arguments, cwd=folder)


def test_every_fault_has_an_expectation():
    assert {name for name, fault in FAULTS.items() if not fault.transport} == set(EXPECTED)


@pytest.mark.parametrize("fault", EXPECTED)
def test_fault_is_found_and_shrunk(run, fault):
    found = findings_for(run, fault)
    assert len(found) == 1, run.output
    if minimum := EXPECTED[fault][1]:
        assert saved_steps(run, found[0]) == minimum


def test_faults_with_several_minima_are_shrunk(run):
    def steps(fault):
        return saved_steps(run, findings_for(run, fault)[0])

    def param(fault, name):
        (step,) = steps(fault)
        return dig(decode(step.payload).value, "params", name).encode()

    assert len(param("echo-is-cut-inside-a-character", "name")) == 65
    assert len(param("uri-is-echoed-unescaped", "uri")) == 3
    assert len(steps("fetched-task-works-again")) == 5


def test_nothing_else_is_found(run):
    assert run.code == 1
    assert len(run.outcomes("failed", "warning")) == len(EXPECTED), run.output


def test_the_report_shows_the_findings(run):
    page = (run.folder / "report.html").read_text("utf-8").partition('id="failed"')[2]
    assert "deep nesting" in page
    assert "mcp-hil replay" in page


def test_saved_cases_fail_again_until_the_firmware_is_mended(run, tmp_path):
    faulty = replay(run.folder / "corpus", tmp_path, *ALL_AT_ONCE[3:])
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
    again = run_pytest(tmp_path, *ALL_AT_ONCE, *options)
    assert again.code == 0, again.output
    assert len(again.outcomes("known")) == len(EXPECTED)


def test_a_fault_on_a_serial_line(tmp_path):
    options = ["--mcp-transport=uart", "--mcp-sim-fault=long-line-overflows-buffer", "--mcp-fuzz-budget=400"]
    run = run_pytest(tmp_path, "-m", "fuzz", REVISION, *options)
    (finding,) = run.outcomes("failed")
    assert [step.payload for step in saved_steps(run, finding)] == [b"a" * 2048]
