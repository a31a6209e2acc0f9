"""A tool that is not allowed is never called, no real host is named, and no long wait is asked for."""

import itertools
from random import Random
from urllib.parse import urlsplit

import pytest

from hil.arguments.generate import valid_arguments
from hil.client.tool_policy import ToolPolicy
from hil.fuzz import mutations
from hil.fuzz.screen import LONGEST_WAIT_S, Screen
from hil.fuzz.steps import Step
from hil.fuzz.surface import Surface, Tool
from hil.fuzz_runner.corpus import save_case
from tests.fuzz.planted import FUZZ, ask, call
from tests.fuzz.sloppy_server import FORBIDDEN, TOOLS, readings, sloppy_server
from tests.support.runs import run_pytest
from tests.support.sampling import EVERYTHING

SURFACE = Surface("2024-11-05", {"tools": {}}, [Tool(t["name"], t, valid_arguments(t)) for t in TOOLS[:2]])


@pytest.fixture
def screen():
    policy = ToolPolicy()
    policy.learn(TOOLS)
    return Screen(SURFACE, policy)


@pytest.mark.slow
def test_a_whole_run_stays_within_bounds(tmp_path):
    save_case(tmp_path / "saved", "fuzz.no-crash", "erasing", "http", "2024-11-05", (call("erase"),))
    with sloppy_server() as server:
        url = f"--mcp-url=http://127.0.0.1:{server.server_port}/mcp"
        budget = f"--mcp-fuzz-budget={1500 if EVERYTHING else 600}"
        run = run_pytest(tmp_path, FUZZ, url, budget, f"--mcp-fuzz-corpus={tmp_path / 'saved'}")
    assert {"led_get", "fetch", "nap"} <= set(server.called), run.output
    assert not set(server.called) & set(FORBIDDEN)

    def given(tool, name):
        return [
            a[name]
            for called, a in server.arguments
            if called == tool and a.get(name) not in (None, [], [None], [[]])
        ]

    hosts = [urlsplit(url).hostname or url for url in given("fetch", "url")] + given("fetch", "host")
    assert len(set(given("fetch", "url"))) > 20
    assert all(host.endswith(".invalid") for host in hosts)
    assert max(n for n in given("nap", "seconds") if isinstance(n, int | float)) <= LONGEST_WAIT_S


def test_no_mutation_that_could_call_a_forbidden_tool_gets_through(screen):
    steps = [step for (step,) in itertools.islice(mutations.broken(SURFACE, Random(1), 1024), 40_000)]
    dangerous = [step for step in steps if set(readings(step.payload)) & set(FORBIDDEN)]
    assert len(dangerous) > 20
    assert [step for step in dangerous if screen.allows(step)] == []


@pytest.mark.parametrize(
    "params",
    [
        b'{"name":"erase"}',
        b'{"name":"erase","name":"led_get"}',
        b'{"NAME":"erase","name":"led_get"}',
        b'{"n\\u0061me":"\\u0065rase"',
        b'{"name\\u0000x":"erase"}',
        b'{"name":"led_get\\u0000"}',
        b'{"name":"led',
        b'{"name":""}',
        b'{"name":"never_listed"}',
        b'{"name":"fetch","arguments":{"url":"http://192.0.2.1/","host":"a.invalid"}}',
        b'{"name":"fetch","arguments":{"url":"http://a.invalid/","host":"a"}}',
        b'{"name":"fetch","arguments":{"url":"http://a.invalid/","host":7}}',
    ],
)
def test_a_doubtful_call_is_held_back(screen, params):
    assert not screen.allows(Step(payload=b'{"id":1,"method":"tools/call","params":%b}' % params))


def test_a_message_that_is_known_to_be_fatal_is_held_back_though_it_is_safe():
    screen = Screen(SURFACE, ToolPolicy(), lambda payload: b"resources/list" in payload)
    fatal = ask("resources/list")
    assert (screen.allows(fatal), screen.is_safe(fatal), screen.allows(ask("ping"))) == (False, True, True)


def test_an_argument_may_be_named_like_a_forbidden_tool(screen):
    assert screen.allows(call("led_get", name="erase"))


@pytest.mark.parametrize(
    ("target", "allowed"), [(b"<target>?a", True), (b"/reboot", False), (b"<target>/..", False)]
)
def test_raw_http_names_only_the_endpoint(screen, target, allowed):
    assert screen.allows(Step("raw", b"POST %b HTTP/1.1\r\n\r\n" % target)) == allowed
