"""Which of a rack's tests this process runs, and on which board."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import pytest

from hil.data import SUITES
from hil.device.pool import DevicePool
from hil.errors import BenchError
from hil.plugin import naming
from hil.plugin.xdist import BENCH_ERROR, BOARD, CLAIMS
from hil.rack.boards import Rack
from hil.rack.pool import RackDevicePool
from hil.rack.scheduling import Batch, Claims, RadioLock, own_first


class RackScheduler:
    """A worker has one board. With no workers, the first board of each chip runs all of that chip's tests."""

    def __init__(self, config: pytest.Config, rack: Rack, progress: Callable[[str], None]) -> None:
        self._config, self._rack, self._radio = config, rack, RadioLock(rack)
        told = getattr(config, "workerinput", {})
        self._claims = Claims(Path(told[CLAIMS])) if CLAIMS in told else None
        slots = [slot for slot in reversed(rack.slots) if told.get(BOARD) in (None, slot.name)]
        self.pools = {slot.chip: RackDevicePool(rack, slot, progress) for slot in slots}
        self._first = next(iter(self.pools.values()))

    def pool(self, item: pytest.Item) -> RackDevicePool:
        return self.pools.get(naming.chip_of(item), self._first)

    def order(self, items: list[pytest.Item]) -> None:
        """A board tries every tool anew for each transport and revision, so it keeps to few of them."""
        if self._claims is None:
            return
        slot, named = self._first.slot, self._first.settings.transports
        routes = {
            item: (route.transport if named else None, route.revision)
            for item in items
            if item.path.is_relative_to(SUITES) and item.get_closest_marker("conformance")
            if naming.chip_of(item) == slot.chip and (route := naming.route_of(item))
        }
        peers = self._rack.able(slot.chip, None)
        turns = own_first(list(dict.fromkeys(routes.values())), peers.index(slot), len(peers))
        items.sort(key=lambda item: turns.index(routes[item]) if item in routes else 0)

    def claim(self, item: pytest.Item) -> bool:
        pool = self.pool(item)
        if self._claims and not self._claim_among_workers(pool, item, self._claims):
            return False
        if naming.uses_device(item) and not (pool.taken or pool.abort_reason):
            pool.take(needed=lambda: True)
        return True

    def may_run(self, item: pytest.Item, pool: DevicePool) -> bool:
        if self._claims is None:
            return self.pool(item) is pool
        batch = self._batch(item)
        return pool.name in batch.boards and self._claims.is_open_to(batch, pool.name)

    def radio(self, item: pytest.Item, *, alone: bool) -> contextlib.AbstractContextManager[None]:
        pool = self.pool(item)
        return contextlib.nullcontext() if pool.abort_reason else self._radio.used(pool.name, alone=alone)

    def send_bench_error(self) -> None:
        """A board that was dead from the start may have no result to carry the cause."""
        if self._claims and (error := self._first.unreported):
            vars(self._config)["workeroutput"][BENCH_ERROR] = str(error)

    def _claim_among_workers(self, pool: RackDevicePool, item: pytest.Item, claims: Claims) -> bool:
        batch = self._batch(item)
        if pool.name not in batch.boards or claims.stopped:
            return False
        if naming.uses_device(item) and not (pool.taken or pool.abort_reason) and claims.is_open(batch):
            self._get_ready(pool, item, claims)
        # A firmware that does not boot is a test's failure, so that board stays until it has one.
        if pool.abort_reason and isinstance(pool.unreported, BenchError | None):
            claims.withdraw(pool.name)
        return claims.claim(batch, pool.name)

    def _get_ready(self, pool: RackDevicePool, item: pytest.Item, claims: Claims) -> None:
        """Before the first claim, so that no test waits for a busy board, or is lost to a dead one."""
        batches = {self._batch(each) for each in item.session.items if naming.uses_device(each)}
        mine = [batch for batch in batches if pool.name in batch.boards]
        pool.take(needed=lambda: not claims.stopped and any(map(claims.is_open, mine)))
        if pool.firmware_for(naming.requested_firmware_of(item)) == pool.firmware_for(None):
            with self.radio(item, alone=False):
                pool.device(None)

    def _batch(self, item: pytest.Item) -> Batch:
        if not naming.uses_device(item):
            return Batch(item.nodeid, tuple(slot.name for slot in self._rack.slots))
        chip, pool = naming.chip_of(item), self.pool(item)
        boards = tuple(slot.name for slot in self._rack.able(chip, naming.route_of(item).transport))
        if item.get_closest_marker("perf"):  # the same board each night, as its place decides its signal
            return Batch(f"perf {boards[0]}", boards[:1])
        if pool.firmware_for(requested_firmware := naming.requested_firmware_of(item)) != pool.firmware_for(
            None
        ):
            return Batch(
                f"{requested_firmware} {boards}", boards
            )  # so that only one board is flashed with it
        if item.path.is_relative_to(SUITES) and not item.get_closest_marker("fuzz"):
            # The checks of a file share what they find out about the device; those of tasks, of a folder.
            group = item.path.parent if item.path.parent.name == "tasks" else item.path
            return Batch(f"{group} {naming.route_of(item)}", boards)
        return Batch(item.nodeid, boards)
