"""How the boards of a rack share a run's tests, and the air."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hil.bench.locks import acquire, host_lock
from hil.errors import BenchError
from hil.rack.boards import Rack

T = TypeVar("T")

_RADIO_SECONDS = 4 * 3600  # a board may be building, or fuzzing, when another wants the air


@dataclass(frozen=True)
class Batch:
    """Tests that run on one board."""

    key: str
    boards: tuple[str, ...]  # those that may run it


def own_first(routes: Sequence[T], board: int, boards: int) -> list[T]:
    """One board's order: the routes dealt to it, those left over, which all share, and then the others'."""
    dealt = len(routes) - len(routes) % boards
    hands = [routes[(board + step) % boards : dealt : boards] for step in range(boards)]
    return [*hands[0], *routes[dealt:], *(route for hand in hands[1:] for route in reversed(hand))]


class Claims:
    """Every board goes through all the tests, and runs the batches that it is first to claim.

    So whatever is unclaimed lies ahead of every board that is still in the run.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def claim(self, batch: Batch, board: str) -> bool:
        """A board that has withdrawn takes only what no other can, to report it as not run."""
        path = self._path(batch)
        others = [name for name in batch.boards if name != board]
        if not path.exists() and (not self._is_out(board) or all(map(self._is_out, others))):
            with contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                file.write(board)
        return path.exists() and path.read_text(encoding="utf-8") == board

    def is_open(self, batch: Batch) -> bool:
        return not self._path(batch).exists()

    def is_open_to(self, batch: Batch, board: str) -> bool:
        return self.is_open(batch) or self._path(batch).read_text(encoding="utf-8") == board

    def withdraw(self, board: str) -> None:
        (self._folder / f"{board}.out").touch()

    def stop(self) -> None:
        (self._folder / "stop").touch()

    @property
    def stopped(self) -> bool:
        return (self._folder / "stop").exists() or not self._folder.exists()

    def _is_out(self, board: str) -> bool:
        return (self._folder / f"{board}.out").exists()

    def _path(self, batch: Batch) -> Path:
        return self._folder / hashlib.sha256(batch.key.encode()).hexdigest()


class RadioLock:
    """Among the runs of one inventory, a timing waits for other boards' tests, and holds back their next."""

    def __init__(self, rack: Rack) -> None:
        self._turnstile = host_lock(f"air {rack.path}")
        self._boards = {
            slot.name: host_lock(f"air {rack.path} {slot.name}") for slot in rack.inventory.boards
        }

    @contextlib.contextmanager
    def used(self, board: str, *, alone: bool) -> Iterator[None]:
        locks = [self._turnstile, *(self._boards.values() if alone else [self._boards[board]])]
        try:
            for lock in locks:
                if not acquire(lock, _RADIO_SECONDS):
                    raise BenchError("Another board has been in one test for hours.", "End its run.")
            self._turnstile.release()
            yield
        finally:
            for lock in locks:
                lock.release(force=True)
