"""Servers that are sound get no finding."""

import pytest

from hil.transports import BUILT_IN
from tests.support.peers import official_python
from tests.support.runs import run_pytest

pytestmark = pytest.mark.slow


def cases_sent(run):
    assert (run.code, run.broken()) == (0, set()), run.output
    return [outcome.data["cases"] for outcome in run.outcomes("passed") if outcome.data]


def test_the_simulator_on_every_transport(tmp_path):
    transports = [f"--mcp-transport={transport.name}" for transport in BUILT_IN]
    run = run_pytest(tmp_path, "-m", "fuzz", "--mcp-fuzz-budget=600", "--mcp-fuzz-seed=2", *transports)
    assert cases_sent(run) == [600] * len(BUILT_IN)


def test_the_official_server(tmp_path):
    with official_python() as url:
        options = [f"--mcp-url={url}", "--mcp-allow-tool=*", "--mcp-revision=2025-11-25"]
        assert cases_sent(run_pytest(tmp_path, "-m", "fuzz", *options)) == [3000]
