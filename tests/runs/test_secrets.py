"""No password or token leaves the program, and no text from a device becomes a CI command."""

import sys

import pytest

from hil.config.settings import read_settings
from hil.errors import ConfigError
from hil.text import SECRETS, printable
from tests.support.runs import run_pytest

TOKEN, PASSWORD = "s3cr3t/t0ken+of=the-device", "correct horse battery"
# Firmware that logs its secrets, and then never serves.
LEAKY = f"""
print("Authorization: Bearer {TOKEN}", "joining with {PASSWORD}", "::error::from the device", sep="\\n")
raise SystemExit(1)
"""
OWN_TEST = f"""
def test_prints_and_fails(mcp):
    print("::error::printed", {TOKEN!r})
    assert mcp.request("no/" + {PASSWORD!r}).result
"""


@pytest.mark.parametrize(
    "logged",
    [TOKEN, TOKEN.encode().hex(), "s3cr3t%2Ft0ken%2Bof%3Dthe-device", TOKEN.replace("/", "\\/"), TOKEN[:20]],
)
def test_a_secret_is_masked_however_it_is_written(logged):
    SECRETS.add(TOKEN)
    assert printable(f"got {logged}!") == "got ***!"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("::error::x", ": :error::x"),
        ("  ::add-mask::x", "  : :add-mask::x"),
        ("E (1) ##[error]x ##vso[task.complete]", "E (1) # #[error]x # #vso[task.complete]"),
        ("Wifi::begin() ## fine", "Wifi::begin() ## fine"),
    ],
)
def test_ci_commands_are_defused(text, shown):
    assert printable(text) == shown


def assert_nothing_leaks(run):
    files = [path.read_text("utf-8") for path in run.folder.rglob("*") if path.is_file()]
    assert not [text for text in (run.output, *files) if TOKEN in text or PASSWORD in text], run.output
    assert not [line for line in run.output.splitlines() if line.lstrip().startswith("::")]


def run_with_secrets(tmp_path, *arguments):
    return run_pytest(
        tmp_path,
        "--mcp-header=Authorization: Bearer $DEVICE_TOKEN",
        f"--junitxml={tmp_path / 'report/junit.xml'}",
        *arguments,
        env={"DEVICE_TOKEN": TOKEN, "MCP_HIL_WIFI_PASSWORD": PASSWORD},
    )


@pytest.mark.slow
def test_a_failed_start_leaks_nothing(tmp_path):
    (script := tmp_path / "leaky.py").write_text(LEAKY)
    run = run_with_secrets(tmp_path, "-k", "test_ping", f"--mcp-command={sys.executable} {script} {{port}}")
    assert "Authorization: ***" in (run.folder / "console.log").read_text(), run.output
    assert "from the device" in run.output
    assert_nothing_leaks(run)


@pytest.mark.slow
def test_a_users_test_leaks_nothing_and_its_rerun_line_names_the_variable(tmp_path):
    (test := tmp_path / "test_own.py").write_text(OWN_TEST)
    run = run_with_secrets(tmp_path, test)
    assert "'Authorization: Bearer $DEVICE_TOKEN'" in run.outcomes("failed")[0].rerun
    assert_nothing_leaks(run)


@pytest.mark.parametrize("option", ["--mcp-header=Authorization: ***", "--mcp-url=127.0.0.1:1/mcp?***"])
def test_the_mask_in_a_rerun_line_is_not_sent_as_the_token(option):
    flag, _, value = option.partition("=")
    with pytest.raises(ConfigError, match="Put yours back in"):
        read_settings({flag: [value] if flag == "--mcp-header" else value})


@pytest.mark.slow
def test_a_header_whose_variable_is_not_set_is_refused(tmp_path):
    run = run_pytest(tmp_path, "--mcp-header=Authorization: Bearer $NO_SUCH_TOKEN")
    assert (run.code, "is not set" in run.output) == (4, True), run.output
