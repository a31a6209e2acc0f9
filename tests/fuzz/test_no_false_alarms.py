"""Servers that are sound get no finding."""

import pytest

from hil.transports import BUILT_IN
from tests.fuzz.planted import FUZZ
from tests.support.peers import official_python
from tests.support.runs import run_pytest
from tests.support.sampling import EVERYTHING, sample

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
