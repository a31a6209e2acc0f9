"""What the fuzzer needs of a device, and what it can find wrong with one."""

from dataclasses import dataclass, field
from typing import Protocol

from hil.client.session import ClientSession
from hil.client.transcript import Transcript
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
    requirement: str
    text: str
    cause: str = ""  # where the oracle can tell; else the shrunk input names it
    certain: bool = False  # it is reported even if it does not happen again
    timed_out: bool = False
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
    transport: type[Transport]
    transcript: Transcript  # of all its sessions
    has_console: bool  # and a reset line
    console_lag: float  # seconds by which a crash may show after its effects on the network
    port_was_closed: bool  # at any time in `answers`, since this was last set to False
    timeout: float  # for one reply
    request_bytes: int  # the most that a request may hold and still be owed a reply

    def connect(self, capabilities: Json | None = None, *, greet: bool = True) -> ClientSession: ...

    def release(self, mcp: ClientSession) -> None: ...

    def hurry(self, timeout: float) -> None:
        """Sets `timeout`, for open sessions too."""

    def crash(self, wait: float = 0.0) -> Symptom | None:
        """What the console has shown since the last restart."""

    def answers(self) -> bool:
        """On a new connection."""

    def restart(self, *, down: bool) -> None:
        """Resets the device, or waits for one that is `down` to come back. Else raises BenchError."""

    def free_heap(self, mcp: ClientSession) -> int | None: ...
