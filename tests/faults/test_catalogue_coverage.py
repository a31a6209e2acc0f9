"""Each requirement is checked and provably so, or excluded with a reason."""

import pytest

from hil.sim.faults import all_faults
from hil.wire.requirements import LEVELS, catalogue
from hil.wire.revisions import STATELESS
from tests.support.suite_index import files_by_requirement

BROKEN_BY_A_FAULT = {name for fault in all_faults() for name in fault.breaks}


@pytest.mark.parametrize("requirement", catalogue().values(), ids=catalogue())
def test_requirement_is_accounted_for(requirement):
    assert {requirement.level, *requirement.levels.values()} <= set(LEVELS)
    assert requirement.revisions
    if requirement.excluded:
        assert requirement.id not in files_by_requirement()
    else:
        assert (requirement.covered_by or requirement.id) in BROKEN_BY_A_FAULT


def test_faults_name_only_real_requirements():
    assert catalogue().keys() >= BROKEN_BY_A_FAULT | {name for fault in all_faults() for name in fault.also}


def test_each_requirement_of_the_stateless_revision_has_a_fault_that_shows_there():
    broken = {name for fault in all_faults() if fault.revision in (None, STATELESS) for name in fault.breaks}
    checked = [each for each in catalogue().values() if STATELESS in each.revisions and not each.excluded]
    unproven = {each.covered_by or each.id for each in checked} - broken
    assert {name for name in unproven if not name.startswith("fuzz.")} == set()  # see tests/fuzz
