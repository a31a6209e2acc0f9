"""The proof that checks can fail: under each simulator fault, what it breaks is reported."""

import pytest

from hil.wire.requirements import catalogue
from hil.wire.revisions import LAST_HANDSHAKE, STATELESS
from tests.faults.matrix import FAULTS, checks_for, device_with, revision_for
from tests.support.runs import run_pytest
from tests.support.sampling import sample

pytestmark = pytest.mark.slow


def lasting(fault):
    return {name for name in fault.breaks if STATELESS in catalogue()[name].revisions}


@pytest.mark.parametrize("fault", sample(FAULTS, 40), ids=lambda fault: f"{fault.breaks[0]}:{fault.name}")
def test_fault_is_caught(fault, tmp_path):
    expect_caught(run_pytest(tmp_path, *checks_for(fault), *device_with(fault)), set(fault.breaks))


IN_BOTH_ERAS = [
    fault
    for fault in FAULTS
    if not fault.revision and revision_for(fault) == LAST_HANDSHAKE and lasting(fault)
]


@pytest.mark.parametrize("fault", sample(IN_BOTH_ERAS, 3), ids=lambda fault: fault.name)
def test_fault_is_caught_without_a_handshake_too(fault, tmp_path):
    run = run_pytest(tmp_path, *checks_for(fault), *device_with(fault, revision=STATELESS))
    expect_caught(run, lasting(fault))


def expect_caught(run, broken):
    assert run.code in (0, 1, 11), run.output
    assert broken <= run.broken(), run.output
    assert all(outcome.broke for outcome in run.outcomes("failed")), f"A check itself broke.\n{run.output}"
