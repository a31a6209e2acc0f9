"""Runs the state machine, and keeps the shortest sequence that went wrong."""

import contextlib
import time

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from hil.client.reply import Reply
from hil.wire.jsonrpc import Json
from suites.protocol.service.support.documented import Cell
from suites.protocol.service.support.hub import Hub
from suites.protocol.service.support.machine import HubMachine, Mismatch

STEPS = 40


class _Enough(BaseException):
    """Not an Exception, which Hypothesis would go on to shrink."""


class _WatchedHub(Hub):
    """A lost reply ends the search, since the device may be dead."""

    def call(self, tool: str, arguments: Json | None = None) -> Reply:
        try:
            return super().call(tool, arguments)
        except Exception as error:
            raise _Enough from error


def explore(hub: Hub, excused: set[Cell], runs: int, shrinking_s: float) -> list[str]:
    """Tries the same sequences every time. Returns one finding, or none."""
    mismatches: list[Mismatch] = []
    hub.offers_tools = True

    def machine() -> HubMachine:
        if mismatches and time.monotonic() > mismatches[0].seen_at + shrinking_s:
            raise _Enough
        return HubMachine(_WatchedHub(hub.mcp), excused, mismatches)

    budget = settings(
        max_examples=runs,
        stateful_step_count=STEPS,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    try:
        with contextlib.suppress(Mismatch, Flaky):
            run_state_machine_as_test(machine, settings=budget)  # type: ignore[arg-type]
    except _Enough as stop:
        if stop.__cause__ is not None:
            raise stop.__cause__ from None
    return [str(min(mismatches, key=lambda mismatch: mismatch.steps))] if mismatches else []
