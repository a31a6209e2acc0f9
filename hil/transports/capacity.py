"""How much a small device takes at once. Asking for more would fail it for what no clause demands."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from hil.errors import CheckPrevented
from hil.transports.idle_connection import IdleConnection
from hil.transports.rate_limit import RateLimit


@dataclass(eq=False)
class Capacity:
    """One for all endpoints of a device. None stands for as many as any check needs."""

    sockets: int | None = None
    sessions: int | None = None
    overflow: str | None = None  # the requirement that one session more breaks, by a crash or hang
    measured: bool = False
    kept_sockets: int = 0  # that it was seen to serve side by side, if that is enough for every check
    stream_blocks: bool | None = None  # requests wait while a GET stream is open. None until one has been.
    binds_sessions: bool = False  # a session ends with its connection
    keeps_sessions: bool = False  # DELETE does not end them, so ours pile up
    rate_limit: RateLimit = field(default_factory=RateLimit)
    spare: IdleConnection = field(default_factory=IdleConnection)  # one that has served another session
    unused: IdleConnection = field(default_factory=IdleConnection)  # one that was opened ahead of its need
    takes_spare: bool = False  # a trial has shown that it does the device no harm
    postponed: list[Callable[[], None]] | None = None  # while it is a list, sessions are deleted later

    def drop_connections(self) -> None:
        self.spare.drop()
        self.unused.drop()

    def delete_postponed(self) -> bool:
        """Ends the postponing. False if no session was waiting."""
        waiting, self.postponed = self.postponed or [], None
        for delete in waiting:
            delete()
        return bool(waiting)

    def require_no_overflow(self) -> None:
        """For a check that opens more sessions than the device may have room for."""
        if self.overflow:
            raise CheckPrevented(blocked_by=self.overflow)

    @contextlib.contextmanager
    def exceeded(self) -> Iterator[None]:
        """For a check of what the device does past its limits."""
        limits = self.sockets, self.sessions, self.stream_blocks
        self.sockets, self.stream_blocks = None, False
        self.sessions = self.sessions if self.overflow else None
        try:
            yield
        finally:
            self.sockets, self.sessions, self.stream_blocks = limits
