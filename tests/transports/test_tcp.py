"""The built-in transport for JSON lines."""

from tests.support.host_firmware import Server
from tests.support.runs import run_pytest
from tests.support.suite_index import only


def test_protocol_and_framing_checks_run_over_tcp(tmp_path):
    with Server(path=None) as server:
        files = only("test_ping.py", "test_malformed.py", "test_framing.py")
        run = run_pytest(tmp_path, f"--mcp-url=tcp://127.0.0.1:{server.port}", *files)
    passed = {outcome.requirement for outcome in run.outcomes("passed") if outcome.transport == "tcp"}
    assert {"ping.empty-result", "transport.split-writes", "transport.recovers", "serial.crlf"} <= passed
    assert "jsonrpc.parse-error" in run.broken(), run.output  # it gives -32600 for broken JSON
