"""Two builds or commands, measured in turns. It is no check, and its name keeps it out of other runs."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

import pytest

from hil.bench.options import PORT_PLACEHOLDER
from hil.config.settings import read_settings
from hil.device.context import CheckContext, Route
from hil.device.pool import DevicePool
from hil.errors import BenchError, ConfigError, DeviceError, SkipCheck, Violation
from hil.perf.callers import Caller, open_caller
from hil.perf.load import Round, back_to_back, latency_metric
from hil.perf.operations import Operation
from hil.plugin import options
from hil.plugin.fuzzing import show_progress
from hil.plugin.turns import TURNS
from hil.report import results
from hil.report.compare import compare_turns, is_precise
from hil.report.series import Series
from suites.perf.support import workload

_FEWEST_ROUNDS = 12
_MOST_ROUNDS_WITH_RESTARTS, _MOST_ROUNDS, _MOST_S = 40, 400, 150
_SLICE_S, _SLICE_CALLS = 0.08, 20  # for one operation. Short turns see the same network.
_SLICES_AFTER_A_RESTART = 4
_PROGRESS_S = 15


class Side:
    """One of the two, with what has been measured of it."""

    def __init__(self, pool: DevicePool) -> None:
        self.pool = pool
        self._rounds: dict[str, list[Round]] = {}
        self.plan: dict[str, Operation] = {}
        self._left_out: dict[str, float | None] = {}
        self._transport = self._revision = ""

    @contextlib.contextmanager
    def connected(self, *, after_a_boot: bool = False) -> Iterator[Caller]:
        with self._context() as context:
            if not self.plan:
                operations = workload.ordinary(context)
                tools = [each for each in operations if each.method == "tools/call"]
                self.plan = {
                    op.name: op for op in operations if op not in tools[workload.QUICK.timed_tools :]
                }
                self._left_out = context.once(workload.left_out)
            mcp = context.connect()
            with contextlib.closing(open_caller(mcp)) as caller:
                # The first call opens the connection, and after a boot the first of each kind may be slow.
                for operation in self.plan.values() if after_a_boot else [workload.idle(mcp)]:
                    operation.run(caller)
                yield caller

    def measure(self, caller: Caller, name: str, slices: int = 1) -> None:
        if operation := self.plan.get(name):
            measured = back_to_back(caller, operation, slices * _SLICE_S, slices * _SLICE_CALLS)
            self._rounds.setdefault(f"latency.{name}", []).append(measured)

    @property
    def series(self) -> Series:
        metrics = {name: latency_metric(name, rounds) for name, rounds in self._rounds.items()}
        return Series(
            results.Tested(kind="url"), self._transport, self._revision, metrics, left_out=self._left_out
        )

    @contextlib.contextmanager
    def _context(self) -> Iterator[CheckContext]:
        if (device := self.pool.device(None)) is None:
            raise self.pool.unreported or BenchError(str(self.pool.abort_reason), "Try it with mcp-hil run.")
        settings = device.settings
        context = CheckContext(device, Route(next(iter(settings.transports), None), settings.revisions[-1]))
        try:
            context.begin(None)
            self._transport, self._revision = context.transport, context.revision
            yield context
        finally:
            context.close_sessions()
        if crash := device.health.console.health():
            raise DeviceError(crash.finding)


def test_turns(pytestconfig: pytest.Config) -> None:
    turns, values = pytestconfig.stash[TURNS], options.all_values(pytestconfig)
    progress = functools.partial(show_progress, pytestconfig)
    sides: list[Side] = []
    try:
        sides += [
            Side(DevicePool(read_settings(values | {turns.flag: each}), progress)) for each in turns.sides
        ]
        both_run = turns.flag == "--mcp-command" and all(PORT_PLACEHOLDER in each for each in turns.sides)
        _take_turns(*sides, progress=progress, both_run=both_run)
        turns.comparison = compare_turns(sides[0].series, sides[1].series)
    except (BenchError, ConfigError, DeviceError, SkipCheck, Violation) as error:
        turns.error = error
    finally:
        for side in sides:
            side.pool.close()


def _take_turns(old: Side, new: Side, *, progress: Callable[[str], None], both_run: bool) -> None:
    """In the order AB BA, which cancels a steady drift, and takes one flashing for each round."""
    most, started = _MOST_ROUNDS if both_run else _MOST_ROUNDS_WITH_RESTARTS, time.monotonic()
    shown = started
    for done in range(2, most + 1, 2):
        (_two_rounds_side_by_side if both_run else _two_rounds_with_restarts)(old, new)
        seconds = time.monotonic() - started
        if done >= _FEWEST_ROUNDS and (
            is_precise(old.series, new.series) or (both_run and seconds > _MOST_S)
        ):
            return
        if time.monotonic() - shown > _PROGRESS_S:
            shown, left = time.monotonic(), seconds / done * (most - done)
            left = min(left, max(_MOST_S - seconds, 0)) if both_run else left
            progress(f"compare: {done} rounds in {seconds:.0f} s, at most {left:.0f} s left")


def _two_rounds_side_by_side(old: Side, new: Side) -> None:
    """Each operation has turns of its own, so that the delay has little time to drift within a pair."""
    with old.connected() as to_old, new.connected() as to_new:
        for name in old.plan | new.plan:
            for side, caller in ((old, to_old), (new, to_new), (new, to_new), (old, to_old)):
                side.measure(caller, name)


def _two_rounds_with_restarts(old: Side, new: Side) -> None:
    for side in (old, new, new, old):
        (new if side is old else old).pool.close()
        with side.connected(after_a_boot=True) as caller:
            for name in side.plan:
                side.measure(caller, name, _SLICES_AFTER_A_RESTART)
