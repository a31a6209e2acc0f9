"""The proof that checks can fail: under each simulator fault, what it breaks is reported."""

import pytest

from hil.sim.faults import all_faults
from hil.wire.requirements import catalogue
from hil.wire.revisions import LAST_HANDSHAKE, STATELESS
from tests.support.runs import run_pytest
from tests.support.sampling import sample
from tests.support.suite_index import files_by_requirement

pytestmark = pytest.mark.slow

# Those need a baseline, a profile or a seed, and have tests of their own in tests/perf and tests/fuzz.
FAULTS = [fault for fault in all_faults() if not fault.breaks[0].startswith(("perf.", "fuzz."))]


def revision_for(fault):
    if fault.revision or (fault.seen_by or fault.breaks)[0].startswith(("client.", "service.")):
        return fault.revision or "newest"
    return LAST_HANDSHAKE if LAST_HANDSHAKE in catalogue()[fault.breaks[0]].revisions else STATELESS


def lasting(fault):
    return {name for name in fault.breaks if STATELESS in catalogue()[name].revisions}


def arguments_for(fault, revision):
    checked = [name for name in (*fault.breaks, *fault.seen_by) if name in files_by_requirement()]
    assert checked, "No check is tied to what it breaks: name one that provokes it in seen_by."
    files = dict.fromkeys(path for name in checked for path in files_by_requirement()[name])
    arguments = [*files, "-k", " or ".join(checked), f"--mcp-sim-fault={fault.name}", "--mcp-timeout=2"]
    arguments += ["--mcp-effort=nightly", f"--mcp-revision={revision}"]
    if fault.variant:
        arguments.append(f"--mcp-firmware=mcp_server:{fault.variant}")
    if fault.transport:
        arguments.append(f"--mcp-transport={fault.transport}")
    return arguments


@pytest.mark.parametrize("fault", sample(FAULTS, 80), ids=lambda fault: f"{fault.breaks[0]}:{fault.name}")
def test_fault_is_caught(fault, tmp_path):
    expect_caught(run_pytest(tmp_path, *arguments_for(fault, revision_for(fault))), set(fault.breaks))


IN_BOTH_ERAS = [
    fault
    for fault in FAULTS
    if not fault.revision and revision_for(fault) == LAST_HANDSHAKE and lasting(fault)
]


@pytest.mark.parametrize("fault", sample(IN_BOTH_ERAS, 15), ids=lambda fault: fault.name)
def test_fault_is_caught_without_a_handshake_too(fault, tmp_path):
    expect_caught(run_pytest(tmp_path, *arguments_for(fault, STATELESS)), lasting(fault))


def expect_caught(run, broken):
    assert run.code in (0, 1), run.output
    assert broken <= run.broken(), run.output
    assert all(outcome.broke for outcome in run.outcomes("failed")), f"A check itself broke.\n{run.output}"
