"""A figure that moves only one way between boots, as an allowed tool tells it. A step back is a restart."""

import contextlib
import re
import time
from dataclasses import dataclass

from hil.client.session import ClientSession
from hil.client.tool_policy import looks_destructive
from hil.device.restart_signs import Greeter
from hil.errors import SkipCheck, Violation
from hil.wire.jsonrpc import dig

_READ_EVERY_S = 1.0
_CONTROL_READINGS = 4
_WRAPS_AT = (2**31, 2**32)
_STATUS_TOOL = r"(system|device)[._-]?(status|info)$"
# The words around the number are kept, so that "59 s" is never compared with "1 min".
_NUMBER = r"(?P<number>\d{1,15}(?:\.\d+)?)(?P<unit>[^\d,;}\n]{0,12})(?:[,;}\n]|$)"


@dataclass(frozen=True)
class Figure:
    """Where to look for one such figure."""

    finding: str
    direction: int  # 1 if it rises, -1 if it falls
    topic: str  # a pattern for the name or description of a tool that may tell it
    label: str  # a pattern for the words before the number

    def read(self, tool: str, text: str) -> tuple[str, float] | None:
        """Its words and its value, which then rises. A tool that is named for it may give a bare number."""
        bare = r"|^\s*" if re.search(self.label, tool, re.I) else ""
        found = re.search(rf"(?P<label>(?:{self.label})[^\d,;}}]{{0,20}}{bare}){_NUMBER}", text, re.I)
        return (found["label"] + found["unit"], self.direction * float(found["number"])) if found else None


_UPTIME = Figure("The device's uptime went back, as after a reboot.", 1, "up_?time", "up[_ ]?time")
_LOWEST_HEAP = Figure(
    "The device's lowest free heap went up, as after a reboot.",
    -1,
    r"free[_ ]?heap|(^|\.|get_?)(heap|memory)$|(heap|memory)[._ -]?(info|stat|usage)",
    r"(?<![a-z])(?:min(?:imum|imal)?|lowest)[_ ]?(?:free[_ ]?)?heap|heap[_ ]?min",
)


class BootCounter:
    """The uptime or, failing that, the lowest free heap since the boot."""

    def __init__(self, greeter: Greeter) -> None:
        self._greeter = greeter
        self._sources: list[tuple[Figure, str]] | None = None  # the tools that may tell one
        self._reading: tuple[str, float] | None = None
        self._read_at = 0.0
        self._moves = False  # only then is it believed
        self.finding = ""

    @property
    def is_told(self) -> bool:
        return self._sources != []

    @property
    def shows_every_restart(self) -> bool:
        """The heap may be as low after a restart as it was before."""
        return self.is_told and self.finding == _UPTIME.finding

    def arm(self) -> None:
        if self.is_told and time.monotonic() - self._read_at > _READ_EVERY_S:
            self._went_back()

    def restarted(self) -> bool | None:
        if not (self._reading and self._went_back()):
            return None
        if any(self._went_back() for _ in range(_CONTROL_READINGS)):  # it does so with nothing sent
            self._sources, self._reading, self._moves = [], None, False
            return None
        return True

    def disarm(self, *, restarted: bool = False) -> None:
        self._reading, self._read_at = None, 0.0

    def _went_back(self) -> bool:
        before, self._reading, self._read_at = self._reading, self._read(), time.monotonic()
        if before is None or self._reading is None or before[0] != self._reading[0]:
            return False
        earlier, now = before[1], self._reading[1]
        self._moves |= now > earlier
        return self._moves and now < earlier and not any(0.95 < earlier / limit < 1 for limit in _WRAPS_AT)

    def _read(self) -> tuple[str, float] | None:
        first, self._sources = self._sources is None, self._sources or []
        if (mcp := self._greeter.open()) is None:
            return None
        with contextlib.closing(mcp), contextlib.suppress(Violation, SkipCheck):
            for figure, tool in _likely_sources(mcp) if first else self._sources:
                if reading := figure.read(tool, mcp.call_tool(tool).text[:10_000]):
                    self._sources, self.finding = [(figure, tool)], figure.finding
                    return reading
        return None


def _likely_sources(mcp: ClientSession) -> list[tuple[Figure, str]]:
    tools = [
        tool
        for tool in mcp.allowed_tools()
        if not (dig(tool, "inputSchema", "required") or looks_destructive(tool))
    ]
    return [
        (figure, tool["name"])
        for figure in (_UPTIME, _LOWEST_HEAP)
        for tool in tools
        if re.search(f"{figure.topic}|{_STATUS_TOOL}", tool["name"], re.I)
        or re.search(figure.topic, str(tool.get("description")), re.I)
    ]
