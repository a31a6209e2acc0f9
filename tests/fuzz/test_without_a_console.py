"""With only a URL, a crash is told by its effects, and nothing can reset the device."""

import subprocess

import pytest

from hil.fuzz.steps import Step
from tests.fuzz.planted import FUZZ, REVISION, call, saved_steps
from tests.support.fragile_server import FragileServer
from tests.support.peers import simulator
from tests.support.runs import run_pytest

pytestmark = pytest.mark.slow


def fuzz(tmp_path, url, *options):
    return run_pytest(tmp_path, FUZZ, REVISION, f"--mcp-url={url}", *options)


def test_a_reboot_is_found_and_shrunk(tmp_path):
    with simulator("--fault=parser-recurses-without-limit") as url:
        run = fuzz(tmp_path, url, "--mcp-fuzz-budget=60")
    (finding,) = run.outcomes("failed")
    assert (run.code, finding.requirement) == (1, "fuzz.no-crash")
    assert saved_steps(run, finding) == [Step(payload=b"[" * 120)]


def test_the_curl_line_reproduces_a_finding(tmp_path):
    with simulator("--fault=negative-number-is-an-internal-error") as url:
        run = fuzz(tmp_path, url, "--mcp-fuzz-budget=150")
        (finding,) = run.outcomes("failed")
        command = ["sh", "-c", dict(finding.traffic)["curl"]]
        printed = subprocess.run(command, capture_output=True, timeout=60, check=True).stdout
    assert saved_steps(run, finding) == [call("hil.echo_number", value=-1)]
    assert b"ESP_FAIL" in printed


def test_a_device_that_stays_dead_leaves_the_input_that_did_it(tmp_path):
    def react(server, _, body):
        return (server.hang() or server.never()) if b'"id":""' in body else None

    with FragileServer(react) as server:
        run = run_pytest(tmp_path, FUZZ, REVISION, server.url, "--mcp-timeout=2")
    (finding,) = run.outcomes("failed")
    assert (run.code, finding.requirement) == (1, "fuzz.no-hang")
    assert '"id":""' in [text for label, text in finding.traffic if label == "input"][-1]
    assert (run.results.bench_errors, "--mcp-reset-command" in run.output) == ([], True)
