"""The table's rows for the official SDKs are true: each SDK fails exactly where its row says so."""

import contextlib
import json
import subprocess

import anyio
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from hil.wire.clients import OPENING, client_rules
from hil.wire.revisions import LAST_HANDSHAKE
from suites.protocol.server.support.tool_obstacles import output_schema
from tests.support.official_client import plain_http
from tests.support.peers import HERE, node_tool, simulator
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

TS, PYTHON = "typescript-sdk", "python-sdk"
FATAL = ("cannot-connect", "loses-all-tools")
CHECKS = [
    "suites/transports/streamable_http/real_clients/test_openings.py",
    "suites/transports/streamable_http/test_accept.py",
    "suites/transports/streamable_http/test_posting.py::test_initialized_is_not_refused",
    "suites/protocol/server/test_compatibility.py::test_clients_can_compile_the_output_schemas",
    "suites/protocol/server/test_compatibility.py::test_responses_have_no_other_members",
    "suites/protocol/server/stateless/test_discovery.py::test_old_clients_can_connect",
]
# For each fault: the SDKs that it stops, and the requirement that the table gives as the reason.
FAULTS = {
    None: ([], None),
    "http-1.0-without-connection": ([], None),
    "http-session-id-twice": ([TS, PYTHON], "http.single-headers"),
    "http-content-type-twice": ([TS], "http.single-headers"),
    "http-content-length-twice": ([TS], "http.strict-syntax"),
    "http-lines-end-with-lf": ([TS], "http.strict-syntax"),
    "http-says-gzip-but-is-plain": ([TS, PYTHON], OPENING),
    "http-stream-takes-the-only-task": ([TS], "compat.stream-blocks"),
    "http-500-for-notifications": ([TS], "http.initialized-accepted"),
    "http-404-if-events-are-accepted": ([TS, PYTHON], "http.usual-accept"),
    "http-reply-as-text-html": ([TS, PYTHON], "http.reply-content-type"),
    "responses-carry-the-uptime": ([TS], "compat.envelope-members"),
    "output-pattern-for-python": ([TS], "compat.output-schema"),
    "null-for-no-cursor": ([TS], "schema.result"),
    "server-info-without-version": ([TS, PYTHON], "schema.result"),
    "tool-without-schema": ([TS, PYTHON], "schema.result"),
    "no-handshake": ([TS], "discover.handshake-kept"),
    "initialize-refused": ([TS, PYTHON], "lifecycle.initialize"),
    "notifications-unanswered": ([TS, PYTHON], "http.notification-accepted"),
}


def refuse_initialize(message, _):
    error = {"code": -32603, "message": "No"}
    return http({"jsonrpc": "2.0", "id": (message or {}).get("id"), "error": error})


def drop_notifications(message, _):
    if message is None:
        return http(b"", 405)
    return minimal_mcp(message) if "id" in message else b""


def list_no_schema(message, _):
    return minimal_mcp(message, [{"name": "a", "description": "A"}]) if message else http(b"", 405)


SCRIPTED = {
    "initialize-refused": refuse_initialize,
    "notifications-unanswered": drop_notifications,
    "tool-without-schema": list_no_schema,
}


def server_with(fault):
    if fault in SCRIPTED:
        return scripted(SCRIPTED[fault])
    return simulator(f"--revision={LAST_HANDSHAKE}", *([f"--fault={fault}"] if fault else []))


@pytest.fixture(scope="module")
def typescript():
    """Connects to a URL, and returns the error if there is one."""
    command = [node_tool("sdk")[0], HERE / "node/sdk_client.mjs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def connect(url, seconds=20, tool=""):
            print(url, seconds, tool, file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield connect
        node.kill()


def python(url, seconds):
    async def connect():
        with anyio.fail_after(seconds):
            async with (
                plain_http() as client,
                Client(streamable_http_client(url, http_client=client)) as session,
            ):
                await session.list_tools()

    with contextlib.suppress(Exception):
        return anyio.run(connect)
    return "it failed"


@pytest.mark.parametrize("fault", FAULTS)
def test_an_sdk_fails_where_its_row_says_so(fault, typescript, tmp_path):
    stopped, requirement = FAULTS[fault]
    with server_with(fault) as url:
        run = run_pytest(tmp_path, *CHECKS, f"--mcp-url={url}", "--mcp-timeout=2")
        # A hang is waited out, so its deadline is short.
        errors = {TS: typescript(url, 2 if TS in stopped else 20)}
        if fault != "http-stream-takes-the-only-task":  # there, the Python SDK wins or loses a race
            errors[PYTHON] = python(url, 2 if PYTHON in stopped else 20)
    assert [sdk for sdk, error in errors.items() if error] == stopped, errors
    rows = [
        row for row in run.results.compatibility.clients if row.id in (TS, PYTHON) and row.status in FATAL
    ]
    assert [row.id for row in rows] == stopped, run.output
    assert all(requirement in [obstacle.requirement for obstacle in row.obstacles] for row in rows), (
        run.output
    )


@pytest.mark.parametrize("structured", [{}, {"structuredContent": {"error": "No"}}], ids=["plain", "misfit"])
def test_the_typescript_sdk_loses_an_error_of_another_shape(structured, typescript):
    tool = {
        "name": "a",
        "inputSchema": {"type": "object"},
        "outputSchema": {"type": "object", "required": ["b"]},
    }

    def respond(message, _):
        if message and message["method"] == "tools/call":
            result = {"content": [], "isError": True} | structured
            return http({"jsonrpc": "2.0", "id": message["id"], "result": result})
        return minimal_mcp(message, [tool]) if message else http(b"", 405)

    with scripted(respond) as url:
        assert ("output schema" in str(typescript(url, tool="a"))) == bool(structured)


@pytest.mark.parametrize("sdk", [TS, PYTHON])
def test_every_rule_about_an_sdk_has_a_case(sdk):
    shown = {requirement for stopped, requirement in FAULTS.values() if sdk in stopped}
    shown |= {"tools.error-structured"} if sdk == TS else set()  # by the test above
    assert [
        rule for rule in client_rules() if sdk in rule.clients and shown.isdisjoint(rule.requirements)
    ] == []


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?i)a",
        r"^https\://",
        r"a\-b",
        r"[a\_]",
        r"\Aa\Z",
        r"[a\-z]\.\/",
        r"(?<lot>\d+)(?:a)(?!b)",
        r"[(?P]\\_\(?P",
    ],
)
def test_patterns_are_reported_if_the_typescript_sdk_refuses_them(pattern, typescript):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": pattern}}}
    tool = {"name": "a", "inputSchema": {"type": "object"}, "outputSchema": schema}
    with scripted(lambda message, _: minimal_mcp(message, [tool]) if message else http(b"", 405)) as url:
        assert bool(typescript(url)) == any(output_schema(tool))
