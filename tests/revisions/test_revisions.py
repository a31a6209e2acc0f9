"""Which revision a check runs on, for a device of either era and of both."""

import pytest

from hil.wire.revisions import LAST_HANDSHAKE, STATELESS
from tests.support.peers import official_python, simulator
from tests.support.runs import run_pytest

pytestmark = pytest.mark.slow

SERVER = "suites/protocol/server"
SAMPLE = [
    f"{SERVER}/{name}.py"
    for name in ("test_ping", "test_tool_list", "test_fallback", "stateless/test_discovery")
]


def revisions_passed(run, *warnings):
    broken = {each for each in run.broken() if not each.startswith("compat.")}  # it has Espressif's tools
    assert (run.code, broken) == (0, set(warnings)), run.output
    return {outcome.requirement: outcome.revision for outcome in run.outcomes("passed") if not outcome.rule}


def run_on(tmp_path, server, *arguments):
    with server as url:
        return run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *arguments)


def test_device_of_both_eras_keeps_the_checks_of_its_handshake(tmp_path):
    passed = revisions_passed(run_pytest(tmp_path, *SAMPLE))
    assert (passed["tools.list"], passed["discover.implemented"]) == (STATELESS, STATELESS)
    assert passed["ping.empty-result"] == LAST_HANDSHAKE


def test_older_device_is_checked_for_falling_back(tmp_path):
    run = run_on(tmp_path, simulator(f"--revision={LAST_HANDSHAKE}"), *SAMPLE)
    passed = revisions_passed(run)
    assert set(passed.values()) == {LAST_HANDSHAKE}
    assert "fallback.discovery-probe" in passed
    newer = [
        each for each in run.outcomes("skipped") if each.requirement.startswith(("discover.", "stateless."))
    ]
    assert {each.reason for each in newer} == {f"the device does not agree to revision {STATELESS}"}


def test_naming_a_revision_that_the_device_lacks_is_an_error(tmp_path):
    run = run_on(tmp_path, simulator(f"--revision={LAST_HANDSHAKE}"), *SAMPLE, f"--mcp-revision={STATELESS}")
    assert run.code == 4
    assert f"Its newest revision is {LAST_HANDSHAKE}" in run.output


def test_device_without_a_handshake_is_found_and_passes(tmp_path):
    run = run_on(tmp_path, simulator(f"--revision={STATELESS}"), "-m", "conformance")
    passed = revisions_passed(run, "discover.handshake-kept")
    assert set(passed.values()) == {STATELESS}
    assert {"http.post-only", "mrtr.state-bound", "async.input-keys", "tools.validate-input"} <= passed.keys()


def test_official_server_gets_no_false_alarm(tmp_path):
    run = run_on(
        tmp_path, official_python("--stateless-tools"), "-m", "conformance", f"--mcp-revision={STATELESS}"
    )
    # The package looks up no prompt for a completion, ignores cursors, and wraps only structuredContent.
    deviations = {"completion.unknown-prompt", "pagination.invalid-cursor", "tools.structured-as-text"}
    # Its web server drops the body of a request that offers h2c, and some of our tools have no description.
    deviations |= {"http.upgrade-ignored", "compat.descriptions"}
    assert (run.code, run.broken()) == (0, deviations), run.output
    passed = {outcome.requirement for outcome in run.outcomes("passed")}
    assert {"mrtr.state-bound", "headers.params-checked", "subscriptions.concurrent"} <= passed
