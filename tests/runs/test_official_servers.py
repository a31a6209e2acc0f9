"""The conformance suite against servers that we did not write.

Each profile in tests/runs/deviations lists where that server really breaks the spec. With --mcp-strict,
a false alarm fails the run, and so does a listed deviation that the suite no longer finds.
"""

from pathlib import Path

import pytest

from tests.support.peers import official_python, server_everything
from tests.support.runs import run_pytest
from tests.support.sampling import EVERYTHING, sample
from tests.support.suite_index import only

pytestmark = pytest.mark.slow

DEVIATIONS = Path(__file__).parent / "deviations"
HANDSHAKE_REVISIONS = "--mcp-revision=2025-11-25" + ",2024-11-05,2025-03-26,2025-06-18" * EVERYTHING


def conformance(tmp_path, server, profile, *arguments):
    with server as url:
        options = [f"--mcp-url={url}", "--mcp-allow-tool=*", f"--mcp-profile={DEVIATIONS / profile}"]
        run = run_pytest(tmp_path, "-m", "conformance", "--mcp-strict", *options, *arguments, timeout=1200)
    assert (run.code, run.broken()) == (0, set()), run.output
    return {outcome.requirement for outcome in run.outcomes("passed", "known")}


def test_the_python_package(tmp_path):
    judged = conformance(tmp_path, official_python(), "python.toml", HANDSHAKE_REVISIONS)
    assert {"tools.validate-input", "session.ended-404"} <= judged


def test_the_python_package_in_the_revision_with_batches(tmp_path):
    checks = [*only("batch."), "--mcp-revision=2025-03-26"]
    assert "batch.accepted" in conformance(tmp_path, official_python(), "python.toml", *checks)


@pytest.mark.parametrize("mode", sample(["json", "stateless"], 1))
def test_the_python_package_in_its_other_modes(tmp_path, mode):
    judged = conformance(tmp_path, official_python(f"--{mode}"), "python.toml", "--mcp-revision=2025-11-25")
    assert "tools.validate-input" in judged


def test_server_everything(tmp_path):
    """Its profile holds no hint, so this also shows that checks find their way among unknown tools."""
    judged = conformance(tmp_path, server_everything(), "everything.toml", HANDSHAKE_REVISIONS)
    assert {"tools.validate-input", "tasks.result-blocks", "resources.subscribe", "stream.primed"} <= judged
