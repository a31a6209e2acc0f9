"""A check stays quiet for every fault but its own, and for all that is poor but legal."""

import pytest

from tests.faults.matrix import AFFORDABLE, BY_NAME, SERVER_FAULTS, whole_suite_with
from tests.support.runs import run_pytest
from tests.support.sampling import EVERYTHING, sample

pytestmark = pytest.mark.slow

# Those most like the defects of public firmware. One run takes several seconds, so CI draws from these.
COMMON = [
    BY_NAME[name]
    for name in (
        *("no-ping", "ping-gets-empty-stream", "string-ids-dropped", "meta-refused", "id-kept-in-int32"),
        *("large-resource-unanswered", "every-tool-fails", "bad-params-succeed", "everything-answered"),
        *(
            "client-capabilities-refused",
            "error-code-in-quotes",
            "session-only-one",
            "http-closes-unannounced",
        ),
    )
]


@pytest.mark.parametrize(
    "fault", SERVER_FAULTS if EVERYTHING else sample(COMMON, 1), ids=lambda fault: fault.name
)
def test_fault_fails_only_what_it_declares(fault, tmp_path):
    run = run_pytest(tmp_path, *whole_suite_with(fault))
    assert run.code in (0, 1, 11), run.output
    assert run.broken() <= {*fault.breaks, *fault.also}, run.output
    assert all(outcome.broke for outcome in run.outcomes("failed")), f"A check itself broke.\n{run.output}"


@pytest.mark.parametrize("name", sample(AFFORDABLE, 1))
def test_personality_is_green(name, tmp_path):
    arguments = ["-m", "conformance", f"--mcp-sim-personality={name}"]
    run = run_pytest(tmp_path, *arguments, timeout=3600)
    assert (run.code, run.broken()) == (0, set()), run.output
    assert "tools.call" in {outcome.requirement for outcome in run.outcomes("passed")}
