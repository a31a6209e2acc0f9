"""Answers that the spec allows, and that the simulator never gives, fail no check."""

import contextlib
import json
import threading
import time

import pytest

from tests.support.runs import run_command, run_pytest
from tests.support.scripted_http import SSE_HEAD, http, minimal_mcp, result, scripted
from tests.support.suite_index import only
from tests.support.tool_server import ToolHandler, ToolServer

pytestmark = pytest.mark.slow

REVISION = "2025-11-25"
HALF_A_HEAD = b"POST <target> HTTP/1.1\r\n<headers>Content-Le"


def statuses(run):
    return {(each.requirement, each.status) for each in run.results.outcomes if not each.rule}


@contextlib.contextmanager
def threaded(handler):
    with ToolServer(0, handler, []) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def error(request_id, code, **more):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": "No", **more}}


def test_an_error_for_a_version_that_is_no_date(tmp_path):
    def answer(message, _):
        is_no_date = message and message.get("params", {}).get("protocolVersion") == "1.0.0"
        return http(error(message["id"], -32602)) if is_no_date else minimal_mcp(message)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *only("version-fallback"))
    assert (run.code, statuses(run)) == (0, {("lifecycle.version-fallback", "passed")}), run.output


def test_versions_listed_in_an_error_and_an_error_on_a_resumed_stream(tmp_path):
    def answer(message, headers):
        if headers["Last-Event-ID"]:
            return SSE_HEAD + b"data: %b\n\n" % json.dumps(error(None, -32600)).encode()
        if message == []:
            return SSE_HEAD + b"id: a\nretry: 1\ndata:\n\n"
        if message and message["method"] == "initialize" and message["params"]["protocolVersion"] != REVISION:
            return http(error(message["id"], -32602, data={"supported": [REVISION]}))
        return minimal_mcp(message)

    with scripted(answer) as url:
        run = run_pytest(
            tmp_path, f"--mcp-url={url}", *only("batch.empty", "version-fallback", "version-latest")
        )
    assert run.code == 0, run.output
    assert statuses(run) == {
        ("batch.empty", "passed"),
        ("lifecycle.version-fallback", "passed"),
        ("lifecycle.version-latest", "warning"),
    }


def test_a_redirect_to_the_mounted_path_and_a_ping_on_each_stream(tmp_path):
    class Handler(ToolHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/mcp/":
                return self.reply(307, {"Location": "/mcp/"}) if self.path == "/mcp" else self.reply(404)
            if "id" not in message or "method" not in message:
                return self.reply(202)
            ping = {"jsonrpc": "2.0", "id": f"for-{message['id']}", "method": "ping"}
            reply = minimal_mcp(message).partition(b"\r\n\r\n")[2]
            events = b"data: %b\n\ndata: %b\n\n" % (json.dumps(ping).encode(), reply)
            return self.reply(200, {"Content-Type": "text/event-stream"}, events)

    with threaded(Handler) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *only("http.keep-alive"))
    assert (run.code, statuses(run)) == (0, {("http.keep-alive", "passed")}), run.output


def test_a_read_timeout_after_half_a_request_is_no_missing_reply(tmp_path):
    one_task = threading.Lock()

    class Handler(ToolHandler):
        def parse_request(self):
            with one_task:
                try:
                    whole = super().parse_request() and self.headers["Content-Length"] is not None
                except OSError:
                    whole = False
                if not whole and self.command == "POST":
                    time.sleep(2.5)
                return whole or self.command != "POST"

    case = tmp_path / "cut.toml"
    case.write_text(
        f'format = 1\ncause = "cut"\ntransport = "streamable-http"\nrevision = "{REVISION}"\n'
        f'[[steps]]\naction = "cut"\nhex = "{HALF_A_HEAD.hex()}"\n'
    )
    with threaded(Handler) as url:
        run = run_command("mcp-hil", "replay", case, f"--mcp-url={url}/mcp", "--mcp-timeout=2", cwd=tmp_path)
    assert run.code == 0, run.output


def test_an_opening_that_fails_on_two_things_together_names_both(tmp_path):
    def answer(message, headers):
        if not message or message.get("method") != "initialize":
            return minimal_mcp(message)
        if headers["MCP-Protocol-Version"] == message["params"]["protocolVersion"] == REVISION:
            return http(b"", 400)
        info = {"name": "older", "version": "1"}
        return http(
            result(message, {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info})
        )

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *only("compat.opening"))
    [found] = [text for each in run.outcomes("warning") for text in each.findings if "together" in text]
    assert found.startswith(
        f"With the protocolVersion {REVISION} together with its newest MCP-Protocol-Version"
    )
    assert "buffers" not in found
