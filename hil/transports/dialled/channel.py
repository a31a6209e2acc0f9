"""The links of the one device that is served, one after the other, and who that device is."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from hil.transports.channel import Channel
from hil.transports.dialled.links import Link

REDIAL_S = 75.0  # xiaozhi waits a minute
_PONG_S = 2.0
_GLANCE_S = 0.02
_MAX_LOOK_ALIKES = 100


@dataclass(frozen=True)
class Caller:
    """Who dials. xiaozhi gives its MAC address; other firmware is known by its host and what it asks for."""

    host: str
    device_id: str | None = None
    path: str = ""
    query: str = field(default="", compare=False, repr=False)  # its token may change between dials

    def is_same(self, other: "Caller") -> bool:
        return self.device_id == other.device_id if self.device_id else self == other


class DialledChannel(Channel):
    """The listener's threads call `admit`, `note_boot` and `attach`."""

    def __init__(self, timeout: float, *, announces_boots: bool) -> None:
        super().__init__()
        self.caller: Caller | None = None
        self.is_confirmed = False  # it has answered MCP, so nobody takes its place
        self.return_s = REDIAL_S
        self.reboot_message: bytes | None = None  # None once the device has ignored it
        self.dials = 0
        self.restarts = 0  # as far as its dials show
        self.is_expected: Callable[[Caller], bool] = lambda _: True
        self.has_crashed: Callable[[], bool] = lambda: False  # then waiting for a dial is not our job
        self.while_waiting: Callable[[], None] = lambda: None
        self._timeout, self._announces_boots = timeout, announces_boots
        self._link: Link | None = None
        self._heard_at = 0.0
        self._missed_since: float | None = None
        self._look_alikes: deque[str] = deque(maxlen=_MAX_LOOK_ALIKES)  # their queries
        self._admitting = threading.RLock()

    @property
    def link(self) -> Link | None:
        """None while the device is not on the line."""
        link = self._link
        return link if link and link.is_ready and link.ended is None else None

    def await_link(self) -> Link | None:
        """All waits for one lost link share one deadline."""
        while (link := self.link) is None:
            self._missed_since = self._missed_since or time.monotonic()
            if time.monotonic() - self._missed_since > self.return_s or self.has_crashed():
                return None
            self.while_waiting()
            time.sleep(_GLANCE_S)
        return link

    def reboot(self) -> bool:
        """Sends the message that restarts the device, and waits for its next dial."""
        link, dials = self.await_link(), self.dials
        if link is None or self.reboot_message is None:
            return False
        link.send(self.reboot_message)
        deadline = time.monotonic() + self.return_s
        while self.dials == dials or self.link is None:
            if time.monotonic() > deadline:
                self.reboot_message = None
                return False
            self.while_waiting()
            time.sleep(_GLANCE_S)
        return True

    def admit(self, caller: Caller) -> bool:
        """Whether this is the device. The first is, unless it then fails to answer MCP."""
        with self._admitting:
            if not self.is_expected(caller):
                return False
            if self.caller and not self.caller.is_same(caller):
                has_left = self._link is not None and self._link.ended is not None
                if self.is_confirmed or not (has_left or time.monotonic() - self._heard_at > self._timeout):
                    return False
                self.hang_up("another device took its place")
            elif self._is_look_alike(caller):
                return False
            self.caller, self._heard_at = caller, time.monotonic()
            return True

    def note_boot(self) -> None:
        self.restarts += 1
        self.hang_up("the device started again")

    def attach(self, link: Link) -> None:
        with self._admitting:
            if self._link and not (self._announces_boots or self._link.said_goodbye):
                self.restarts += 1
            self.hang_up("the device dialled again")
            self._link, self._missed_since = link, None
            self.dials += 1

    def hang_up(self, reason: str) -> None:
        if self._link:
            self._link.end(reason)

    def _is_look_alike(self, caller: Caller) -> bool:
        """It dials while the device is on the line. Its query keeps it out when the device restarts, too."""
        has_other_query = self.is_confirmed and self.caller and self.caller.query != caller.query
        if has_other_query and caller.query in self._look_alikes:
            return True
        if not ((link := self.link) and link.is_alive(min(self._timeout, _PONG_S))):
            return False
        if has_other_query:
            self._look_alikes.append(caller.query)
        return True
