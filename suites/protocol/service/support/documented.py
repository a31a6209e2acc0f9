"""What esp_service's header and README say of each operation in each state."""

from collections.abc import Iterator
from dataclasses import dataclass

from suites.protocol.service.support.hub import HOOK_ERROR, INVALID_STATE, OK, Report, shown

Cell = tuple[str, str, bool]  # a state, an operation, and whether its hook fails

STATES = ("UNINITIALIZED", "INITIALIZED", "RUNNING", "PAUSED", "ERROR")
MOVES = {
    ("UNINITIALIZED", "init"): "INITIALIZED",
    ("INITIALIZED", "start"): "RUNNING",
    ("RUNNING", "pause"): "PAUSED",
    ("PAUSED", "resume"): "RUNNING",
    **{(state, "stop"): "INITIALIZED" for state in STATES[2:]},
    **{(state, "deinit"): "UNINITIALIZED" for state in STATES[1:]},
}
LOW_POWER = ("lowpower_enter", "lowpower_exit")
# init is defined only for memory that holds no service.
CELLS = [
    ("UNINITIALIZED", "init"),
    *((state, operation) for state in STATES for operation in ("start", "stop", "pause", "resume", "deinit")),
]
LOW_POWER_CELLS = [(state, operation) for state in STATES for operation in LOW_POWER]


@dataclass(frozen=True)
class Allowed:
    """Where the documentation is silent, there are several of each."""

    results: tuple[str, ...]
    states: tuple[str, ...]
    hook_runs: tuple[int, ...]


def allowed(state: str, operation: str, *, failing: bool = False) -> Allowed:
    """With `failing`, the operation's hook returns an error if it runs."""
    outcome = HOOK_ERROR if failing else OK
    if operation in LOW_POWER:
        unborn = state == "UNINITIALIZED"
        return Allowed((outcome, OK), (state,), (0, 1)) if unborn else Allowed((outcome,), (state,), (1,))
    if (state, operation) not in MOVES:
        if operation == "stop":  # "any -> INITIALIZED"
            return Allowed((OK,), (state, "INITIALIZED"), (0, 1))
        if operation == "deinit":
            return Allowed((OK,), (state,), (0, 1))
        return Allowed((INVALID_STATE,), (state,), (0,))
    if not failing or operation == "deinit":
        return Allowed((OK,), (MOVES[state, operation],), (1,))
    if operation == "init":
        return Allowed((HOOK_ERROR,), (state, "ERROR"), (1,))
    return Allowed((HOOK_ERROR, OK) if operation == "stop" else (HOOK_ERROR,), ("ERROR",), (1,))


def departures(
    report: Report, state: str, operation: str, *, failing: bool = False, service: int = 0
) -> Iterator[str]:
    """How the report of an operation differs from the documentation."""
    due, status = allowed(state, operation, failing=failing), report.status(service)
    what = f"{'A failing ' if failing else ''}{operation} in {state}"
    if report.result not in due.results:
        yield f"{what} returned {report.result}, not {due.results[0]}."
    if status.state not in due.states:
        yield f"{what} led to {status.state}, not {due.states[0]}."
    if status.running != (status.state == "RUNNING"):
        yield f"In {status.state}, is_running says {str(status.running).lower()}."
    hooks = report.lines("on_", service=service)
    expected = {f"on_{operation}", *(["on_stop"] if operation == "deinit" else [])}
    if hooks.count(f"on_{operation}") not in due.hook_runs or not expected.issuperset(hooks):
        yield f"{what} ran {shown(hooks)}, not {shown([f'on_{operation}'] * due.hook_runs[0])}."
