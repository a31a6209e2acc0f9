"""Green means tested: a run in which checks were prevented never exits 0."""

import itertools
import textwrap
import time
from email.utils import formatdate
from unittest.mock import Mock, call

import pytest

from hil.cli.main import main
from hil.device.health import HANG
from hil.fuzz.steps import Step
from hil.fuzz_runner.corpus import save_case
from hil.transports.rate_limit import RateLimit
from tests.support.fragile_server import FragileServer, short_waits
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, result, scripted
from tests.support.suite_index import only

pytestmark = pytest.mark.slow

MOTOR = {"name": "motor", "inputSchema": {"type": "object"}}
IMPORTS = (
    "import pytest\nfrom hil.errors import CheckPrevented, SkipCheck\nfrom hil.plugin import requirement\n"
)


@pytest.fixture
def run(tmp_path):
    def run(source, answer, *arguments, accepting=False):
        """With `accepting`, it is the second run, after the failures of the first were accepted."""
        (tmp_path / "test_mine.py").write_text(IMPORTS + textwrap.dedent(source))
        with scripted(answer) as url:
            done = run_pytest(tmp_path, f"--mcp-url={url}", *arguments, cwd=tmp_path)
            if not accepting:
                return done
            profile = tmp_path / "device.toml"
            assert (done.code, main(["accept", str(done.folder), str(profile)])) == (1, 0), done.output
            return run_pytest(
                tmp_path, f"--mcp-url={url}", f"--mcp-profile={profile}", *arguments, cwd=tmp_path
            )

    return run


def refusing(method):
    def answer(message, _):
        if message and message.get("method") == method:
            return http({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32603, "message": "no"}})
        return minimal_mcp(message)

    return answer


def test_timing_is_incomplete_if_no_allowed_tool_works(tmp_path):
    def answer(message, headers):
        is_list = message and message.get("method") == "tools/list"
        return minimal_mcp(message, [MOTOR]) if is_list else refusing("tools/call")(message, headers)

    with scripted(answer) as url:
        done = run_pytest(
            tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=motor", "suites/perf", "-k", "methods"
        )
    assert (done.code, "latency.ping" in done.output) == (11, True), done.output


@pytest.mark.parametrize(("status", "code"), [(401, 11), (503, 1)])
def test_a_device_that_comes_to_refuse_everything_fails_no_check_for_that(tmp_path, status, code):
    def react(server, *_):
        return http(b"", status) if b'"name":"peek"' in b"".join(server.bodies) else None

    checks = only("listed_tools_can_be_called", "ping_gets_an_empty_result", "supported_version")
    with FragileServer(react) as server:
        done = run_pytest(tmp_path, server.url, *checks, short_waits(tmp_path), "--mcp-timeout=0.5")
    assert (done.code, done.broken()) == (code, {HANG} if code == 1 else set()), done.output
    assert f"HTTP {status}" in done.output


@pytest.mark.parametrize(("status", "causes"), [(401, []), (500, [f"{HANG}/refuses-all"])])
def test_a_device_that_comes_to_refuse_everything_ends_the_fuzzing(tmp_path, status, causes):
    with FragileServer(lambda server, *_: http(b"", status) if len(server.bodies) > 120 else None) as server:
        done = run_pytest(tmp_path, server.url, "suites/protocol/fuzz", "--mcp-timeout=0.5")
    assert [cause.id for cause in done.results.having("failed")] == causes, done.output
    assert done.outcomes("not-run"), done.output


def test_a_prevented_check_makes_the_run_incomplete(run):
    source = """
        def test_held(mcp): pass
        def test_does_not_apply(mcp): raise SkipCheck("it has no prompts")
        def test_prevented(mcp): raise CheckPrevented("the moon is down")
    """
    done = run(source, refusing(None))
    counts = done.results.counts
    first_line = f"Incomplete: 1 of {counts['passed'] + 1} checks did not run, as the moon is down."
    assert (done.code, done.output.partition("= MCP =")[2].lstrip("=\n").startswith(first_line)) == (
        11,
        True,
    ), done.output
    for name in ("report.html", "summary.md"):
        text = (done.folder / name).read_text()
        assert ("Incomplete" in text and "as the moon is down" in text, "Passed" in text) == (True, False)


def test_checks_that_wait_on_a_known_failure_count_as_known(run):
    done = run("def test_it(mcp): mcp.tools()", refusing("tools/list"), accepting=True)
    assert (done.code, [o.blocked_by for o in done.outcomes("known") if not o.rule]) == (0, ["tools.list"])


def test_checks_lost_to_a_device_that_refuses_clients_are_never_known(run):
    done = run("def test_it(mcp): pass", refusing("initialize"), accepting=True)
    assert (done.code, [outcome.case for outcome in done.outcomes("not-run")]) == (11, ["it"]), done.output


@pytest.mark.parametrize(
    ("working", "code", "statuses"),
    [
        ((), 11, ["not-run", "not-run"]),
        (("clock",), 0, ["passed", "skipped"]),
        (("adc",), 0, ["passed", "passed"]),
    ],
    ids=["no tool", "another tool", "the tool"],
)
def test_a_tool_that_always_returns_is_error_shows_nothing(tmp_path, working, code, statuses):
    adc = {"name": "adc", "inputSchema": {"type": "object", "required": ["pin"]}}
    adc["inputSchema"]["properties"] = {"pin": {"type": "integer"}}

    def answer(message, _):
        if message and message.get("method") == "tools/call":
            name, arguments = message["params"]["name"], message["params"]["arguments"]
            if name not in working or (name == "adc" and "pin" not in arguments):
                return http(result(message, {"content": [], "isError": True}))
        return minimal_mcp(message, [adc, MOTOR | {"name": "clock"}])

    checks = [
        "suites/protocol/server/test_tool_calls.py::test_listed_tools_can_be_called",
        "suites/protocol/server/test_tool_arguments.py::test_bad_argument_is_refused[missing]",
    ]
    with scripted(answer) as url:
        done = run_pytest(tmp_path, f"--mcp-url={url}", "--mcp-allow-tool=*", *checks)
    assert (done.code, [o.status for o in done.results.outcomes if not o.rule]) == (code, statuses), (
        done.output
    )


def limited(retry_after, refusals, status=429):
    """After 12 requests, it refuses that many."""
    numbers = itertools.count()

    def answer(message, _):
        if 12 <= next(numbers) < 12 + refusals:
            return http(b"", status, **{"Retry-After": retry_after})
        return minimal_mcp(message)

    return answer


PINGS = """
    @pytest.mark.parametrize("n", range(6))
    def test_it(mcp, n):
        assert mcp.transport.request("POST", b'{"jsonrpc":"2.0","id":1,"method":"ping"}').status == 200
"""


def test_a_rate_limit_is_waited_for_even_past_the_deadline_of_a_reply(run):
    done = run(PINGS, limited(3, 1), "--mcp-timeout=2")
    assert (done.code, sum(not o.rule for o in done.outcomes("passed"))) == (0, 6), done.output


def test_status_503_is_waited_for_if_it_says_for_how_long(run):
    done = run(PINGS, limited(1, 1, 503))
    assert (done.code, sum(not o.rule for o in done.outcomes("passed"))) == (0, 6), done.output


def test_status_503_is_no_rate_limit_once_waiting_has_not_helped(monkeypatch):
    monkeypatch.setattr("time.sleep", Mock())
    limit = RateLimit()
    assert [limit.wait_out(503, "1", retries) for retries in (0, 1, 0)] == [True, False, False]
    assert (limit.refused(503), RateLimit().wait_out(503, "600", 0), limit.over_budget) == (False, False, 0)


def test_a_rate_limit_that_outlasts_the_budget_makes_the_run_incomplete(run):
    done = run(PINGS, limited(121, 10**6))
    lost = [outcome for outcome in done.results.outcomes if not outcome.rule and outcome.status != "passed"]
    assert (done.code, {outcome.status for outcome in lost}) == (11, {"not-run"}), done.output
    assert "checks did not run, as the device's rate limit" in done.output


def test_waits_add_up_to_the_budget(monkeypatch):
    monkeypatch.setattr("time.sleep", slept := Mock())
    limit, in_an_hour = RateLimit(), formatdate(time.time() + 3600, usegmt=True)
    assert [limit.wait(each) for each in (in_an_hour, "60", "60", "60")] == [False, True, True, False]
    assert slept.call_args_list == [call(60), call(60)]


def test_a_users_test_fails_without_its_tool_and_is_skipped_if_that_is_not_allowed(run):
    source = """
        def test_missing(mcp): mcp.call_tool("mootor")
        def test_forbidden(mcp): mcp.call_tool("motor")
    """
    done = run(source, lambda message, _: minimal_mcp(message, [MOTOR]))
    statuses = {outcome.case: outcome.status for outcome in done.results.outcomes if not outcome.rule}
    assert (done.code, statuses) == (1, {"missing": "failed", "forbidden": "skipped"}), done.output
    assert "the device lists no tool mootor" in done.output


def test_a_replay_that_sends_nothing_names_the_option_to_add(tmp_path):
    step = Step(payload=b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"motor"}}')
    case = save_case(tmp_path, "fuzz.no-crash", "motor", "streamable-http", "2025-11-25", (step,))
    replay = ["suites/protocol/fuzz", f"--mcp-fuzz-corpus={case}", "--mcp-fuzz-budget=0"]
    with scripted(lambda message, _: minimal_mcp(message, [MOTOR])) as url:
        refused = run_pytest(tmp_path, f"--mcp-url={url}", *replay)
        assert (refused.code, "allowed: add --mcp-allow-tool=motor" in refused.output) == (11, True)
        assert run_pytest(tmp_path, f"--mcp-url={url}", *replay, "--mcp-allow-tool=motor").code == 0
