"""What the fuzzer needs of a device, and what it can find wrong with one."""

from dataclasses import dataclass, field
from typing import Protocol

from hil.client.session import ClientSession
from hil.client.transcript import Transcript
from hil.fuzz.demands import Limits
from hil.transports.base import Transport
from hil.wire.jsonrpc import Json

CRASH = "fuzz.no-crash"
HANG = "fuzz.no-hang"
UNANSWERED = "fuzz.answered"
MALFORMED = "fuzz.well-formed-reply"
ACCEPTED = "fuzz.invalid-refused"
INTERNAL = "fuzz.no-internal-error"
INCONSISTENT = "fuzz.consistent-state"
LEAK = "fuzz.no-leak"


@dataclass
class Symptom:
    """A requirement that a case broke, and how."""

    requirement: str
    text: str
    cause: str = ""  # where the oracle can tell; else the shrunk input names it
    certain: bool = False  # it is reported even if it does not happen again
    timed_out: bool = False
    is_late: bool = False  # of a kind that shows seconds after its input
    may_be_late: bool = False  # there is no console to tell
    is_partial: bool = False  # a probe does not show it, so it may have begun in an earlier case
    overlapped: bool = False  # other cases were in flight
    seconds: float = 0.0  # from the start of its case
    backtrace: list[str] = field(default_factory=list)
    console: list[str] = field(default_factory=list)
    traffic: list[tuple[str, str]] = field(default_factory=list)

    @property
    def is_fatal(self) -> bool:
        return self.requirement in (CRASH, HANG)

    def is_like(self, other: "Symptom") -> bool:
        """Damaged memory shows as a crash one time and a hang the next."""
        return (
            self.is_fatal
            if other.is_fatal
            else (self.requirement, self.cause) == (other.requirement, other.cause)
        )


class Target(Protocol):
    """A device that can be fuzzed."""

    transport: type[Transport]
    transcript: Transcript  # of all its sessions
    console_lag: float  # seconds by which a crash may show after its effects on the network
    timeout: float  # for one reply
    request_bytes: int  # the most that a request may hold and still be owed a reply

    @property
    def can_reset(self) -> bool: ...

    @property
    def is_gone(self) -> bool:
        """It is down for good, and cannot be reset."""

    @property
    def restarts(self) -> int:
        """Its crashes and our resets."""

    def connect(self, capabilities: Json | None = None, *, greet: bool = True) -> ClientSession: ...

    def release(self, mcp: ClientSession) -> None: ...

    def hurry(self, timeout: float) -> None:
        """Sets `timeout`, for open sessions too."""

    def crash(self, wait: float = 0.0) -> Symptom | None:
        """What the console has shown since the last restart."""

    def watch(self) -> None:
        """Called before each case, so that a restart in it can be told."""

    def examine(self, *, patient: bool) -> Symptom | None:
        """Whether the device has restarted or hangs. A `patient` look allows for a tool that is slow."""

    def examine_refusal(self) -> Symptom | None:
        """After handshakes have failed: whether the device turns every request away."""

    def examine_tools(self) -> Symptom | None:
        """After a call went unanswered: whether calls that used to work now do so too."""

    def restart(self) -> None:
        """Brings back a device that has shown a fatal symptom, and resets any other if it can."""

    def late_input(self) -> bytes | None:
        """After a late symptom and a restart: the message that causes it, if that can be found."""

    def free_heap(self, mcp: ClientSession) -> int | None: ...


class Disturbed(Exception):
    """A case that overlapped with others met something that calls for a look at the device."""


class LaneTarget(Target, Protocol):
    """The device, for one of several threads. It raises Disturbed in place of a look at its health."""

    def lend(self, main: ClientSession) -> None:
        """The next `connect` joins this session, and `release` does not end it."""

    def connect_ahead(self, mcp: ClientSession) -> None:
        """Opens the connection for its next request, if it has none."""

    def drop_idle(self) -> None: ...

    def interrupt(self) -> None:
        """Ends its waits, from another thread."""


class LaneMaker(Protocol):
    """What the fuzzer needs of a device to overlap cases."""

    def limits(self) -> Limits:
        """Tries out how much the device takes at once."""

    def lane(self) -> LaneTarget: ...
