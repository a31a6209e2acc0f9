"""Defects that were read in the source of public firmware, and that no simulator fault has in this form."""

import contextlib
import json
import secrets
import socketserver
import threading

import pytest

from hil.arguments.generate import valid_arguments
from tests.support.runs import run_pytest
from tests.support.scripted_http import SSE_HEAD, http, minimal_mcp, result, scripted
from tests.support.suite_index import only

pytestmark = pytest.mark.slow


def findings(run):
    return [text for outcome in run.outcomes("failed", "warning") for text in outcome.findings]


def test_every_reply_names_the_newest_session(tmp_path):
    sessions = ["none"]

    def answer(message, _):
        if message and message.get("method") == "initialize":
            sessions.append(secrets.token_hex(16))
        return minimal_mcp(message).replace(b"\r\n", f"\r\nMcp-Session-Id: {sessions[-1]}\r\n".encode(), 1)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *only("sessions_work_side_by_side"))
    assert findings(run) == ["A reply in one session gave away the id of another."], run.output


def test_errors_over_plain_http_have_status_400(tmp_path):
    def answer(message, _):
        if not message or "id" not in message:
            return http(b"", 204)
        if message["method"] == "initialize":
            info = {"name": "camera", "version": "1"}
            return http(
                result(message, {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": info})
            )
        if message["method"] == "ping":
            return http(result(message))
        return http({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No"}}, 400)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *only("plain.reply-type"))
    assert findings(run) == ["An error came with status 400, which clients take for a broken connection."]


def test_a_refused_cancellation_is_one_warning_and_keeps_no_client_from_connecting(tmp_path):
    def answer(message, _):
        if message and message.get("method") == "notifications/cancelled":
            return http(b"", 400)
        return minimal_mcp(message).replace(b"2025-11-25", b"2024-11-05")

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", "-k", "plain.notification or no_running_request")
    assert (run.broken(), "cannot connect" in run.output) == ({"cancellation.invalid-ignored"}, False)


def test_a_first_tool_that_fails_hides_nothing(tmp_path):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("no_camera", "led")]

    def answer(message, _):
        if not message or message.get("method") != "tools/call":
            return minimal_mcp(message, tools)
        name = message["params"].get("name") or message["params"].get("NAME")
        return http(result(message, {"content": [], "isError": name != "led"}))

    with scripted(answer) as url:
        checks = ["-k", "params-case or with_params_are_served_in_any_spelling"]
        run = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *checks)
    assert findings(run) == ["tools/call took NAME for name."], run.output
    assert not any("refuses a plain" in outcome.reason for outcome in run.outcomes("skipped"))


def test_an_unannounced_change_is_found_whatever_the_setting_was_before(tmp_path):
    fan, schema = {"on": False}, {"type": "object", "properties": {"on": {"type": "boolean"}}}
    tools = [{"name": "fan", "inputSchema": schema | {"required": ["on"]}}]

    def answer(message, _):
        if message is None:
            yield SSE_HEAD
            done.wait(30)
            return
        method, params = message.get("method"), message.get("params", {})
        if method == "tools/call":
            fan.update(params["arguments"])
        elif method == "resources/subscribe":  # to what the first of the two calls will set
            fan["on"] = not valid_arguments(tools[0])["on"]
        results = {
            "resources/list": {"resources": [{"uri": "home://fan", "name": "fan"}]},
            "resources/read": {"contents": [{"uri": "home://fan", "text": str(fan)}]},
        }
        declared = {"tools": {}, "resources": {"subscribe": True}}
        info = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "a", "version": "1"}}
        results["initialize"] = info | {"capabilities": declared}
        yield http(result(message, results[method])) if method in results else minimal_mcp(message, tools)

    done = threading.Event()
    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *only("changes_are_announced"))
        done.set()
    assert findings(run) == ["fan changes home://fan, but its subscriber is not told."], run.output


def test_string_ids_are_dropped_whatever_they_hold(tmp_path):
    def answer(message, _):
        return minimal_mcp(message if message and isinstance(message.get("id"), int) else None)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", *only("id-not-utf8"))
    assert (findings(run), [each.blocked_by for each in run.outcomes("not-run")]) == ([], ["jsonrpc.any-id"])


def test_replies_go_to_every_connection_whatever_the_fuzzer_sends(tmp_path):
    listeners = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            listeners.append(self.request)
            for line in self.rfile:
                with contextlib.suppress(ValueError):
                    reply = minimal_mcp(json.loads(line)).partition(b"\r\n\r\n")[2]
                    for each in listeners if reply else ():
                        with contextlib.suppress(OSError):
                            each.sendall(reply + b"\n")

    step = (
        '[[steps]]\naction = "send"\nclient = %d\ntext = \'{"jsonrpc":"2.0","id":100000,"method":"ping"}\'\n'
    )
    (tmp_path / "corpus").mkdir()
    head = 'format = 1\ncause = "ping"\ntransport = "tcp"\nrevision = "2025-11-25"\n'
    (tmp_path / "corpus" / "case.toml").write_text(head + step % 0 + step % 1 + step % 0)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = [
            f"--mcp-url=tcp://127.0.0.1:{server.server_address[1]}",
            f"--mcp-fuzz-corpus={tmp_path}/corpus",
        ]
        run = run_pytest(tmp_path, "suites/protocol/fuzz", "--mcp-fuzz-budget=1", *options)
        server.shutdown()
    assert [each.case for each in run.outcomes("failed")] == ["a reply goes to another client"], run.output


def test_a_tool_that_reports_its_error_only_as_text_is_not_said_to_lack_checks(tmp_path):
    pin = {"type": "integer", "minimum": 0, "maximum": 7}
    schema = {"type": "object", "properties": {"pin": pin}, "required": ["pin"]}
    tools = [{"name": name, "inputSchema": schema} for name in ("careful", "careless")]

    def answer(message, _):
        if not message or message.get("method") != "tools/call":
            return minimal_mcp(message, tools)
        params = message["params"]
        refuses = params["name"] == "careful" and params["arguments"]["pin"] not in range(8)
        text = json.dumps({"error": "invalid pin" if refuses else None})
        return http(result(message, {"content": [{"type": "text", "text": text}]}))

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *only("number_out_of_range"))
    assert {cause.id: cause.subjects for cause in run.results.having("failed")} == {
        "tools.validate-input/not-flagged": ["careful"],
        "tools.validate-input/out-of-range": ["careless"],
    }


@pytest.mark.parametrize("cuts_whole_characters", [False, True])
def test_stored_text_is_cut_inside_a_character(tmp_path, cuts_whole_characters):
    stored, theme = [b"light"], {"type": "object", "properties": {"theme": {"type": "string"}}}
    tools = [
        {"name": "set_theme", "inputSchema": theme},
        {"name": "get_status", "inputSchema": {"type": "object"}},
    ]

    def answer(message, _):
        method = message and message.get("method")
        if method == "tools/list":
            return http(result(message, {"tools": tools}))
        if method != "tools/call":
            return minimal_mcp(message)
        if given := message["params"].get("arguments", {}).get("theme"):
            cut = given.encode(errors="replace")[:15]
            stored[0] = cut.decode(errors="ignore").encode() if cuts_whole_characters else cut
        reply = json.dumps(result(message, {"content": [{"type": "text", "text": "<text>"}]})).encode()
        return http(reply.replace(b"<text>", b"ok" if given else stored[0]))

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *only("stored_text"))
    expected = [] if cuts_whole_characters else ["jsonrpc.utf8/stored"]
    assert ([cause.id for cause in run.results.causes if cause.status == "failed"], run.code) == (
        expected,
        len(expected),
    ), run.output
    assert all(outcome.rule for outcome in run.outcomes("skipped"))
