"""--mcp-url, when there is something else at that URL than a healthy device."""

import ssl

import pytest
import trustme

from tests.support.peers import free_port, simulator
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

IDS = "suites/protocol/server/test_ids.py"
PING = "suites/protocol/server/test_ping.py"


def test_a_dead_url_is_bench_trouble(tmp_path):
    run = run_pytest(tmp_path, f"--mcp-url=127.0.0.1:{free_port()}/mcp")
    assert (run.code, run.output.count("Nothing answers at"), "Traceback" in run.output) == (10, 1, False)
    assert not run.outcomes("passed", "failed")


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (http(b"Not found", 404, "text/plain"), "Check the path"),
        (http(b"<html>", 200, "text/html"), "Check the path"),
        (http(b"", 401), "--mcp-header"),
        (http(b"", 307, Location="/mcp/"), "redirects to /mcp/"),
    ],
)
def test_the_wrong_url_gets_advice(tmp_path, response, advice):
    with scripted(lambda *_: response) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", PING)
    assert (run.code, advice in run.output) == (10, True), run.output


def test_https_needs_a_trusted_certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with scripted(lambda message, _: minimal_mcp(message), tls) as url:
        untrusted = run_pytest(tmp_path, f"--mcp-url={url}", PING)
        trusted = run_pytest(tmp_path, f"--mcp-url={url}", f"--mcp-ca={tmp_path / 'ca.pem'}", PING)
    assert (untrusted.code, "--mcp-ca" in untrusted.output, trusted.code) == (10, True, 0)


def test_a_device_that_stays_dead_ends_the_run_with_the_blame_on_its_killer(tmp_path):
    with simulator("--fault=hang-on-ping-with-empty-id") as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-timeout=1", IDS)
    assert [outcome.case for outcome in run.outcomes("failed")] == ["reply_carries_the_request_id[empty]"]
    assert (run.code, bool(run.outcomes("not-run")), "add --port" in run.output) == (1, True, True)
