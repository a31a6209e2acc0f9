"""A fault is still found beside another, and on a poor device, or else the run is incomplete."""

import pytest

from hil.wire.requirements import catalogue
from hil.wire.revisions import LAST_HANDSHAKE, OLDEST
from tests.faults.matrix import AFFORDABLE, SERVER_FAULTS, checks_for, device_with, seeded_rank, setting_of
from tests.support.runs import run_pytest
from tests.support.sampling import sample

pytestmark = pytest.mark.slow

# Those that need nothing which a personality lacks.
BASIC = [
    fault
    for fault in SERVER_FAULTS
    if setting_of(fault) == (None, LAST_HANDSHAKE, None)
    if all(OLDEST in catalogue()[name].revisions for name in fault.breaks)
    if fault.breaks[0].startswith(("jsonrpc.", "tools.")) and not fault.seen_by
]


def first(count, faults, seed):
    return sorted(faults, key=lambda fault: seeded_rank(seed, fault.name))[:count]


def partners(fault):
    """Two faults in one area may change the same bytes, so that the device has only one of them."""
    areas = {name.partition(".")[0] for name in (*fault.breaks, *fault.seen_by)}
    return [
        other
        for other in SERVER_FAULTS
        if setting_of(other) == setting_of(fault)
        if not any(name.partition(".")[0] in areas for name in (*other.breaks, *other.seen_by))
    ]


PAIRS = [
    (one, other) for one in first(32, SERVER_FAULTS, "pairs") for other in first(1, partners(one), one.name)
]
ON_PERSONALITIES = [(name, fault) for name in AFFORDABLE for fault in first(3, BASIC, name)]


def name_of(value):
    return getattr(value, "name", value)


@pytest.mark.parametrize(("one", "other"), sample(PAIRS, 1), ids=name_of)
def test_fault_is_found_beside_another(one, other, tmp_path):
    expect_found(run_pytest(tmp_path, *checks_for(one, other), *device_with(one, other)), one, other)


@pytest.mark.parametrize(("personality", "fault"), sample(ON_PERSONALITIES, 1), ids=name_of)
def test_fault_is_found_on_a_poor_device(personality, fault, tmp_path):
    device = device_with(fault, revision=OLDEST if personality == "oldest-revision" else None)
    expect_found(
        run_pytest(tmp_path, *checks_for(fault), *device, f"--mcp-sim-personality={personality}"), fault
    )


def expect_found(run, *faults):
    assert run.code in (0, 1, 11), run.output
    missed = {name for fault in faults for name in fault.breaks} - run.broken()
    assert not missed or (run.outcomes("not-run") and run.code), run.output
