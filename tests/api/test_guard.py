"""`init`, a run, `accept`, and then runs that are held to the recorded API."""

import json
import tomllib

import pytest

from hil.cli.main import main
from hil.config.profile import load_profile
from hil.config.starter_profile import Survey, starter_profile
from tests.support.runs import run_command, run_pytest

API = "suites/protocol/server/test_api.py"
BREAKS = [
    "The argument volume of the tool self.audio_speaker.set_volume has the maximum 10, not 100.",
    "The prompt theme.preview is gone.",
]


@pytest.mark.slow
def test_a_recorded_api_is_guarded(tmp_path, capsys):
    profile = tmp_path / "device.toml"
    first = run_pytest(tmp_path / "first", API)
    assert main(["accept", str(first.folder), str(profile)]) == 0
    assert "theme.preview" in json.loads((tmp_path / "device.api.json").read_text("utf-8"))["prompts"]

    broken = run_pytest(tmp_path / "broken", API, f"--mcp-profile={profile}", "--mcp-sim-fault=api-shrinks")
    assert (broken.code, broken.outcomes("failed")[0].findings) == (1, BREAKS), broken.output
    assert all(text.removesuffix(".") in broken.output for text in BREAKS)
    assert main(["compare", str(first.folder), str(broken.folder)]) == 1
    assert f"API, breaking: {BREAKS[1]}" in capsys.readouterr().out

    assert main(["accept", str(broken.folder), str(profile)]) == 0
    assert load_profile(str(profile)).known_failures == ()
    widened = run_pytest(tmp_path / "widened", API, f"--mcp-profile={profile}")
    assert (widened.code, "The prompt theme.preview is new." in widened.output) == (0, True), widened.output
    assert "The prompt theme.preview is new." in (widened.folder / "summary.md").read_text("utf-8")


@pytest.mark.slow
def test_a_recorded_api_that_is_missing_is_no_pass(tmp_path):
    (profile := tmp_path / "device.toml").write_text('[api]\nfile = "device.api.json"\n')
    run = run_pytest(tmp_path, API, f"--mcp-profile={profile}")
    assert (run.code, "device.api.json" in run.output) == (4, True), run.output


@pytest.mark.slow
def test_a_limited_tool_is_called_once(tmp_path):
    (profile := tmp_path / "device.toml").write_text('allow_tools = "*"\nallow_few_calls = "*.set_volume"\n')
    checks = [f"suites/protocol/server/test_{name}.py" for name in ("limited_tools", "tool_arguments")]
    run = run_pytest(tmp_path, *checks, f"--mcp-profile={profile}")
    sent = [
        line for line in (run.folder / "transcript.log").read_text("utf-8").splitlines() if " sent " in line
    ]
    assert (run.code, sum("set_volume" in line for line in sent)) == (0, 1), run.output


@pytest.mark.slow
def test_init_writes_a_profile_and_overwrites_none(tmp_path):
    run = run_command("mcp-hil", "init", cwd=tmp_path)
    assert (run.code, [path.name for path in tmp_path.iterdir()]) == (0, ["device.toml"]), run.output
    assert run.output.lstrip().startswith("Wrote device.toml"), run.output
    written = (tmp_path / "device.toml").read_text("utf-8")
    assert '"self.audio_speaker.set_volume",' in written
    assert load_profile(str(tmp_path / "device.toml")).perf.heap.tool == "hil.memory"
    assert '\ntool = "hil.memory"' in written
    # These list the tools in every revision, which must not cost the read-only ones their permission.
    run = run_command("mcp-hil", "run", "--mcp-profile=device.toml", "-k", "api.compatible", cwd=tmp_path)
    assert (run.code, "not allowed" in run.output) == (0, False), run.output
    assert run_command("mcp-hil", "init", cwd=tmp_path).code == 4
    assert (tmp_path / "device.toml").read_text("utf-8") == written


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("mine.toml --mcp-timeout 1", "mine.toml"),
        ("--mcp-timeout 1 mine.toml", "mine.toml"),
        ("--mcp-timeout=1 mine.toml", "mine.toml"),
        ("--mcp-bench mine.toml", "device.toml"),
        ("--mcp-timeout 1 --mcp-bench=mine.toml", "device.toml"),
    ],
)
def test_init_takes_its_file_before_or_after_the_options(arguments, written, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("mine.toml", "device.toml"):
        (tmp_path / name).touch()
    assert main(["init", *arguments.split()]) == 4
    assert capsys.readouterr().err.startswith(f"ERROR: {written} exists")


def test_a_devices_text_stays_in_the_comments():
    tools = {
        'a"\n]\nx = "*': {"description": 'Hi\nallow_tools = ["*"]\x7f'},
        "*": {},
        "reboot": {},
        "led": {},
    }
    survey = Survey(endpoints={}, sockets=1, sessions=None, heap=None, tools=tools, allowed=["led"])
    text = starter_profile(survey, 'name"\n', None)
    assert tomllib.loads(text)["allow_tools"] == ["led"]
    assert tomllib.loads(text)["limits"] == {"sockets": 1}
    assert ('# "[*]",' in text, '"reboot"' in text, "- reboot:" in text) == (True, False, True)
