"""How much a small device takes at once. Asking for more would fail it for what no clause demands."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from hil.transports.rate_limit import RateLimit
from hil.transports.spare_connection import SpareConnection


@dataclass(eq=False)
class Capacity:
    """One for all endpoints of a device. None stands for as many as any check needs."""

    sockets: int | None = None
    sessions: int | None = None
    measured: bool = False
    keeps_sessions: bool = False  # DELETE does not end them, so ours pile up
    rate_limit: RateLimit = field(default_factory=RateLimit)
    spare: SpareConnection = field(default_factory=SpareConnection)
    postponed: list[Callable[[], None]] | None = None  # while it is a list, sessions are deleted later

    def delete_postponed(self) -> bool:
        """Ends the postponing. False if no session was waiting."""
        waiting, self.postponed = self.postponed or [], None
        for delete in waiting:
            delete()
        return bool(waiting)

    @contextlib.contextmanager
    def exceeded(self) -> Iterator[None]:
        """For a check of what the device does past its limits."""
        limits, self.sockets, self.sessions = (self.sockets, self.sessions), None, None
        try:
            yield
        finally:
            self.sockets, self.sessions = limits
