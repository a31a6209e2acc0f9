"""A case is a list of steps. Steps are plain data, so that they can be shrunk, saved and sent again."""

from dataclasses import dataclass
from typing import Literal

# Stand-ins for what differs each time. ID is as wide as the ids that replace it, so lengths stay exact.
ID = 100000
TASK = "<task>"  # the latest task of the case
TARGET = b"<target>"  # in raw HTTP: the endpoint's path
HEADERS = b"<headers>"  # in raw HTTP: the usual header lines, with the session and any credentials

MAIN = 0  # the client that stays connected from one case to the next
SIDE = 1  # this and higher numbers are clients that last for one case
OBLIGING = 2  # the one that offers roots, sampling and elicitation
STRANGER = -1  # a connection with no handshake

Action = Literal[
    "send",  # a message, and wait for what comes of it
    "post",  # a message, without waiting
    "answer",  # how the client answers the device's requests from now on: an object with result or error
    "raw",  # bytes with no framing added, and wait a moment
    "cut",  # the same, and hang up at once
    "listen",  # open the stream for the device's own messages
    "drop",  # reset the client's open connections
    "end",  # delete the client's session, but go on using its id
    "close",  # leave properly; the client's next step has a new handshake
    "wait",  # let a tenth of a second pass
]
UNFRAMED = ("raw", "cut")
Headers = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Step:
    """One action of a case, on one client."""

    action: Action = "send"
    payload: bytes = b""
    client: int = MAIN  # each number is a session of its own
    headers: Headers = ()  # None leaves a usual one out
    repeat: int = 1


Case = tuple[Step, ...]


def requests_in(case: Case) -> int:
    return sum(step.repeat for step in case)
