"""Servers that are sound get no finding."""

import pytest

from hil.transports import BUILT_IN
from tests.fuzz.planted import FUZZ
from tests.support.fragile_server import FragileServer, short_waits
from tests.support.peers import official_python
from tests.support.runs import run_pytest
from tests.support.sampling import EVERYTHING, sample
from tests.support.scripted_http import http

pytestmark = pytest.mark.slow


def cases_sent(run):
    assert (run.code, run.broken()) == (0, set()), run.output
    return [outcome.data["cases"] for outcome in run.outcomes("passed") if outcome.data]


@pytest.mark.parametrize("transport", sample([transport.name for transport in BUILT_IN], 1))
def test_the_simulator(tmp_path, transport):
    options = ["--mcp-fuzz-budget=600", "--mcp-fuzz-seed=2", f"--mcp-transport={transport}"]
    assert cases_sent(run_pytest(tmp_path, FUZZ, *options)) == [600]


def test_the_official_server(tmp_path):
    cases = 3000 if EVERYTHING else 300
    with official_python() as url:
        options = [f"--mcp-url={url}", "--mcp-allow-tool=*", "--mcp-revision=2025-11-25"]
        assert cases_sent(run_pytest(tmp_path, FUZZ, f"--mcp-fuzz-budget={cases}", *options)) == [cases]


@pytest.mark.parametrize("sessions", [0, 64])
def test_status_404_for_an_unknown_method_costs_no_new_session(tmp_path, sessions):
    def react(_server, _verb, body):
        return http(b"", 404) if b'"method":"prompts/get"' in body else None

    handshakes = []
    for each in (react, lambda *_: None):
        with FragileServer(each, sessions=sessions) as server:
            run_pytest(tmp_path, FUZZ, server.url, "--mcp-fuzz-budget=300", short_waits(tmp_path))
        assert sum(b'"method":"prompts/get"' in body for body in server.bodies) >= 10
        handshakes.append(sum(b'"method":"initialize"' in body for body in server.bodies))
    assert handshakes[0] < handshakes[1] + 10
