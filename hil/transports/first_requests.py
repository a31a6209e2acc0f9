"""Requests that many tests send and that the device has yet to answer, and those that take it down."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from hil.errors import CheckPrevented
from hil.wire.stateless import DISCOVER

GET, DELETE = "GET", "DELETE"
GET_PAYLOAD = b"HTTP GET"  # stands for it where a payload is due
TOOL_CALL = "tools/call "  # before the name of a tool
EITHER = " or "  # between the names of tools, if one of them is to blame
UNKNOWN_SESSION = "a request in an unknown session"
UNKNOWN_SESSION_PAYLOAD = b"A harmless request, with a session id that the device never issued"
SESSION_OVERFLOW = "one session too many"

_MAX_TRIES = 200


class _Delivery(Protocol):
    answered: bool
    failure: str | None
    status: int | None


@dataclass(frozen=True)
class FirstTry:
    """A request of a kind that the device had never answered."""

    name: str  # a method of JSON-RPC or HTTP, or TOOL_CALL and a tool
    payload: bytes
    delivery: _Delivery


class FirstRequests:
    """What one endpoint has made of each such kind."""

    def __init__(self) -> None:
        self.fatal: dict[str, str] = {}  # by name: the requirement that its crash or hang breaks
        self.screen: Callable[[bytes], None] | None = None  # raises for other input that is known to be fatal
        self._first_calls: dict[str, bytes] = {}  # by tool, if it was answered
        self._answered: set[str] = set()
        self._tries: deque[FirstTry] = deque(maxlen=_MAX_TRIES)
        self._latest: _Delivery | None = None
        self._handshake: tuple[bytes, _Delivery] | None = None  # the earliest that has no response yet

    @property
    def answered_calls(self) -> dict[str, bytes]:
        """For each tool that has answered, the first call that it did."""
        self._note_answers()
        return dict(self._first_calls)

    def guard(self, name: str) -> None:
        """Raises for a method that is known to take the device down."""
        if broken := self.fatal.get(name):
            raise CheckPrevented(f"{name} takes the device down", blocked_by=broken)

    def forbids(self, payload: bytes) -> bool:
        """Whether it would be kept from the device."""
        if any(f'"{name}"'.encode() in payload for name in self.fatal if name not in (GET, DELETE)):
            return True
        try:
            if self.screen:
                self.screen(payload)
        except CheckPrevented:
            return True
        return False

    def add(self, name: str, payload: bytes, delivery: _Delivery) -> None:
        self._note_answers()
        if name not in self._answered:
            self._tries.append(FirstTry(name, payload, delivery))

    def follow(self, delivery: _Delivery, handshake: bytes | None) -> None:
        """Call it for every HTTP request, with its payload if that may open a session."""
        was_heard = self._latest is not None and self._latest.status is not None
        if handshake and was_heard and not (self._handshake and self._handshake[1].status is None):
            self._handshake = handshake, delivery
        self._latest = delivery

    def take_lost_handshake(self) -> bytes | None:
        """Since the last call: one that got no HTTP response, though the request before it did."""
        handshake, self._handshake = self._handshake, None
        return handshake[0] if handshake and handshake[1].status is None else None

    def take_unanswered(self) -> list[FirstTry]:
        """Since the last call, the earliest first: one of each kind that may have reached the device."""
        self._note_answers()
        first: dict[str, FirstTry] = {}
        for each in self._tries:
            if each.name not in self._answered and "cannot connect" not in (each.delivery.failure or ""):
                first.setdefault(each.name, each)
        self._tries.clear()
        return list(first.values())

    def _note_answers(self) -> None:
        for each in [each for each in self._tries if _got_an_answer(each)]:
            self._answered.add(each.name)
            self._tries.remove(each)
            if each.name.startswith(TOOL_CALL) and each.delivery.answered:
                self._first_calls.setdefault(each.name.removeprefix(TOOL_CALL), each.payload)


def _got_an_answer(first: FirstTry) -> bool:
    """In a session, a 404 may mean that a restart has ended it."""
    status = first.delivery.status
    return first.delivery.answered or (
        status is not None and (status != 404 or first.name in (DISCOVER, UNKNOWN_SESSION))
    )
