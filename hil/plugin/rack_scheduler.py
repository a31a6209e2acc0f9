"""Which of a rack's tests this process runs, and on which board."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import pytest

from hil.data import SUITES
from hil.device.pool import Lab
from hil.errors import BenchError
from hil.plugin import naming
from hil.plugin.xdist import BOARD, CLAIMS, TROUBLE
from hil.rack.boards import Rack
from hil.rack.pool import RackLab
from hil.rack.scheduling import Air, Batch, Claims, own_first


class Share:
    """A worker has one board. With no workers, the first board of each chip runs all of that chip's tests."""

    def __init__(self, config: pytest.Config, rack: Rack, progress: Callable[[str], None]) -> None:
        self._config, self._rack, self._air = config, rack, Air(rack)
        told = getattr(config, "workerinput", {})
        self._claims = Claims(Path(told[CLAIMS])) if CLAIMS in told else None
        slots = [slot for slot in reversed(rack.slots) if told.get(BOARD) in (None, slot.name)]
        self.labs = {slot.chip: RackLab(rack, slot, progress) for slot in slots}
        self._first = next(iter(self.labs.values()))

    def lab(self, item: pytest.Item) -> RackLab:
        return self.labs.get(naming.chip_of(item), self._first)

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
        lab = self.lab(item)
        if self._claims and not self._claim_among_workers(lab, item, self._claims):
            return False
        if naming.uses_device(item) and not (lab.taken or lab.given_up):
            lab.take(needed=lambda: True)
        return True

    def may_run(self, item: pytest.Item, lab: Lab) -> bool:
        if self._claims is None:
            return self.lab(item) is lab
        batch = self._batch(item)
        return lab.name in batch.boards and self._claims.is_open_to(batch, lab.name)

    def air(self, item: pytest.Item, *, alone: bool) -> contextlib.AbstractContextManager[None]:
        lab = self.lab(item)
        return contextlib.nullcontext() if lab.given_up else self._air.used(lab.name, alone=alone)

    def hand_in_trouble(self) -> None:
        """A board that was dead from the start may have no result to carry the cause."""
        if self._claims and (error := self._first.unreported):
            vars(self._config)["workeroutput"][TROUBLE] = str(error)

    def _claim_among_workers(self, lab: RackLab, item: pytest.Item, claims: Claims) -> bool:
        batch = self._batch(item)
        if lab.name not in batch.boards or claims.stopped:
            return False
        if naming.uses_device(item) and not (lab.taken or lab.given_up) and claims.is_open(batch):
            self._get_ready(lab, item, claims)
        # A firmware that does not boot is a test's failure, so that board stays until it has one.
        if lab.given_up and isinstance(lab.unreported, BenchError | None):
            claims.withdraw(lab.name)
        return claims.claim(batch, lab.name)

    def _get_ready(self, lab: RackLab, item: pytest.Item, claims: Claims) -> None:
        """Before the first claim, so that no test waits for a busy board, or is lost to a dead one."""
        batches = {self._batch(each) for each in item.session.items if naming.uses_device(each)}
        mine = [batch for batch in batches if lab.name in batch.boards]
        lab.take(needed=lambda: not claims.stopped and any(map(claims.is_open, mine)))
        if lab.firmware_for(naming.wish_of(item)) == lab.firmware_for(None):
            with self.air(item, alone=False):
                lab.device(None)

    def _batch(self, item: pytest.Item) -> Batch:
        if not naming.uses_device(item):
            return Batch(item.nodeid, tuple(slot.name for slot in self._rack.slots))
        chip, lab = naming.chip_of(item), self.lab(item)
        boards = tuple(slot.name for slot in self._rack.able(chip, naming.route_of(item).transport))
        if item.get_closest_marker("perf"):  # the same board each night, as its place decides its signal
            return Batch(f"perf {boards[0]}", boards[:1])
        if lab.firmware_for(wish := naming.wish_of(item)) != lab.firmware_for(None):
            return Batch(f"{wish} {boards}", boards)  # so that only one board is flashed with it
        if item.path.is_relative_to(SUITES) and not item.get_closest_marker("fuzz"):
            # The checks of a file share what they find out about the device; those of tasks, of a folder.
            group = item.path.parent if item.path.parent.name == "tasks" else item.path
            return Batch(f"{group} {naming.route_of(item)}", boards)
        return Batch(item.nodeid, boards)
