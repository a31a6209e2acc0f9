"""Read-only tools, output schemas and templates, on small servers that are not the simulator."""

import itertools
import json
import random
import time
from collections import Counter

import pytest

from suites.support.variations import small_ranges
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

SERVER = "suites/protocol/server"
READ_ONLY = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


def server(tools, calls, **listed):
    """`tools` maps each name to a function that gives its text."""

    def respond(message, _):
        if message and message["method"] == "tools/call" and (name := message["params"].get("name")) in tools:
            calls[name] += 1
            result = {"content": [{"type": "text", "text": tools[name]()}]}
            return http({"jsonrpc": "2.0", "id": message["id"], "result": result})
        listing = [{"name": name, **READ_ONLY, **listed} for name in tools]
        return minimal_mcp(message, listing) if message else http(b"", 405)

    return scripted(respond)


def restless(calls):
    chance, readings = random.Random(1), itertools.count()
    return {
        "clock": lambda: f"It is {int(time.monotonic() * 100)}",
        "button": lambda: json.dumps({"pressed": chance.random() < 0.5, "reading": next(readings)}),
        "status": lambda: f"Served: {calls.total()}, clock: {time.monotonic()}, LED: {calls['led'] % 2}",
    }


def test_a_tool_that_fails_on_valid_arguments_is_named(tmp_path):
    def respond(message, _):
        if message and message["method"] == "tools/call":
            is_dead = message["params"]["name"] == "dead"
            result = {"content": [{"type": "text", "text": "no sensor"}], "isError": is_dead}
            return http({"jsonrpc": "2.0", "id": message["id"], "result": result})
        listing = [{"name": name, **READ_ONLY} for name in ("well", "dead")]
        return minimal_mcp(message, listing) if message else http(b"", 405)

    with scripted(respond) as url:
        check = f"{SERVER}/test_tool_calls.py::test_listed_tools_can_be_called"
        run = run_pytest(tmp_path, check, f"--mcp-url={url}")
    assert 'so were hardly tested: dead ("no sensor").' in run.output


def test_what_changes_by_itself_is_not_laid_to_a_tool(tmp_path):
    with server(restless(calls := Counter()), calls) as url:
        run = run_pytest(tmp_path, f"{SERVER}/test_annotations.py", f"--mcp-url={url}")
    assert "tools.read-only" in {outcome.requirement for outcome in run.outcomes("passed")}, run.output


def test_a_tool_that_is_found_out_is_left_alone_by_the_fuzzer(tmp_path):
    calls = Counter()
    with server(restless(calls) | {"led": lambda: "ok"}, calls) as url:
        run = run_pytest(tmp_path / "check", f"{SERVER}/test_annotations.py", f"--mcp-url={url}")
        [warning] = [each for each in run.outcomes("warning") if each.requirement == "tools.read-only"]
        assert warning.findings == ["led is marked read-only, but changes what status returns."]
        to_find_out = calls["led"]
        run = run_pytest(
            tmp_path / "fuzz", "suites/protocol/fuzz", "--mcp-fuzz-budget=2s", f"--mcp-url={url}"
        )
    assert run.results.devices[0].untested_tools == ["led"], run.output
    assert calls["led"] <= 2 * to_find_out + 4


@pytest.mark.parametrize("status", ["Up {} s. The LED is {}.", "t={} led={}"])
def test_a_clock_in_the_same_line_does_not_hide_a_write(tmp_path, status):
    calls = Counter()
    tools = {"status": lambda: status.format(time.monotonic(), calls["led"] % 2), "led": lambda: "ok"}
    with server(tools, calls) as url:
        run = run_pytest(tmp_path, f"{SERVER}/test_annotations.py", f"--mcp-url={url}")
    assert "led is marked read-only, but changes what status returns." in run.output


@pytest.mark.parametrize(
    "pin",
    [
        {"type": "number", "minimum": 1, "maximum": 3},
        {"type": ["integer", "null"], "minimum": 1.0, "maximum": 3.0},
        {"anyOf": [{"type": "integer", "minimum": 1, "maximum": 3}, {"type": "null"}]},
        {"oneOf": [{"const": 1}, {"enum": [2, 3]}]},
    ],
)
def test_a_small_range_is_known_however_it_is_written(pin):
    tool = {"name": "t", "inputSchema": {"type": "object", "properties": {"pin": pin}}}
    assert list(small_ranges(tool, {})) == [[{"pin": 1}, {"pin": 2}, {"pin": 3}]]


@pytest.mark.parametrize("scans", [True, False])
def test_a_scanner_is_told_from_a_tool_that_dislikes_a_value(tmp_path, scans):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}

    def respond(message, headers):
        if message and message["method"] == "tools/call":
            text = message["params"].get("arguments", {}).get("text", "")
            is_escaped = int(headers["Content-Length"]) > len(json.dumps(message, separators=(",", ":")))
            refuses = "}" in text and not (scans and is_escaped)
            result = {"content": [{"type": "text", "text": "No" if refuses else "Yes"}], "isError": refuses}
            return http({"jsonrpc": "2.0", "id": message["id"], "result": result})
        listing = [{"name": "note", **READ_ONLY, "inputSchema": schema}]
        return minimal_mcp(message, listing) if message else http(b"", 405)

    with scripted(respond) as url:
        run = run_pytest(tmp_path, f"{SERVER}/test_valid_arguments.py", "-k", "like_json", f"--mcp-url={url}")
    assert ("With a closing brace in a string" in run.output) == scans, run.output
    assert ('"isError": true' in run.output.rpartition("= MCP =")[2]) == scans  # and not its control
    assert scans or "tools.any-arguments" in {each.requirement for each in run.outcomes("passed")}


def test_a_result_in_a_users_test_is_held_to_the_output_schema(tmp_path):
    (tmp_path / "test_own.py").write_text("def test_it(mcp):\n    mcp.call_tool('t')\n")
    with server({"t": lambda: "ok"}, Counter(), outputSchema={"type": "object"}) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", cwd=tmp_path)
    assert (run.code, run.broken()) == (1, {"tools.structured-conforms"}), run.output


def test_a_profile_of_format_1_excuses_the_rule_with_the_check(tmp_path):
    (profile := tmp_path / "old.toml").write_text(
        'format = 1\n[[known_failures]]\nrequirement = "tools.structured-conforms"\nreason = "Later."\n'
        'case = "structured_content_fits_the_output_schema"\n'
        'symptoms = ["t has an outputSchema, but returned no structuredContent."]\n'
    )
    with server({"t": lambda: "ok"}, Counter(), outputSchema={"type": "object"}) as url:
        options = [
            "-k",
            "structured-conforms or any-arguments",
            f"--mcp-url={url}",
            f"--mcp-profile={profile}",
        ]
        run = run_pytest(
            tmp_path, f"{SERVER}/test_valid_arguments.py", f"{SERVER}/test_tool_results.py", *options
        )
    assert (run.code, run.broken()) == (0, set()), run.output
    assert {outcome.rule for outcome in run.outcomes("known")} == {False, True}


def test_an_unread_template_is_named_with_the_hint_that_covers_it(tmp_path):
    templates = [{"name": each, "uriTemplate": f"x://{each}/{{id}}"} for each in ("pin", "bed")]
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"resources": {}},
            "serverInfo": {"name": "a", "version": "1"},
        },
        "resources/templates/list": {"resourceTemplates": templates},
    }

    def respond(message, _):
        uri = (message or {}).get("params", {}).get("uri")
        if uri in ("x://pin/1", "x://bed/herbs"):
            answer = {"result": {"contents": [{"uri": uri, "text": "1"}]}}
        elif uri:
            answer = {"error": {"code": -32002, "message": "Not found"}}
        elif message and message["method"] in results:
            answer = {"result": results[message["method"]]}
        else:
            return minimal_mcp(message) if message else http(b"", 405)
        return http({"jsonrpc": "2.0", "id": message["id"], **answer})

    hint, profile = '"x://bed/{id}" = { "id" = "VALUE" }', tmp_path / "device.toml"
    profile.write_text(f"[hints.templates]\n{hint.replace('VALUE', 'herbs')}\n")
    with scripted(respond) as url:
        options = [f"{SERVER}/test_resource_templates.py", f"--mcp-url={url}"]
        without = run_pytest(tmp_path / "without", *options)
        hinted = run_pytest(tmp_path / "with", *options, f"--mcp-profile={profile}")
    assert f"\n  {hint}\n" in without.output
    assert "each_template_is_read" in {outcome.case for outcome in hinted.outcomes("passed")}, hinted.output
    assert "never read" not in hinted.output
