"""Random sequences of the steps that the other checks take one at a time."""

import pytest

from hil.device.context import CheckContext
from hil.plugin import requirement
from suites.protocol.service.support.documented import CELLS, LOW_POWER_CELLS, Cell, allowed, departures
from suites.protocol.service.support.hub import SERVICE, Hub
from suites.support.checks import expect_none

pytestmark = SERVICE

QUICK, NIGHTLY = (8, 15), (100, 120)  # sequences, and seconds for shrinking one


def _wrong_by_itself(hub: Hub) -> set[Cell]:
    wrong = set()
    for state, operation in (cell for cell in (*CELLS, *LOW_POWER_CELLS) if cell[0] != "UNINITIALIZED"):
        for failing in (False, True) if allowed(state, operation).hook_runs != (0,) else (False,):
            hub.step("reset")
            hub.bring_to(state)
            if any(departures(hub.operate(operation, failing=failing), state, operation, failing=failing)):
                wrong |= {(state, operation, failing), (state, operation, True)}
    return wrong


@requirement("service.sequences")
@pytest.mark.usefixtures("hypothesis_cache")
def test_random_sequences_follow_the_model(hub: Hub, mcp_context: CheckContext) -> None:
    from suites.protocol.service.support.exploring import explore  # late: Hypothesis is slow to load

    expect_none(explore(hub, _wrong_by_itself(hub), *(NIGHTLY if mcp_context.settings.nightly else QUICK)))
