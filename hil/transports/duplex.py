"""What transports share whose replies come back apart from the requests."""

import secrets
from abc import abstractmethod
from collections import deque
from typing import Any, ClassVar
from weakref import WeakSet

from hil.transports.base import Delivery, Endpoint, Observer, Transport
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig

SURELY_FITS_BYTES = 1000  # anything longer may be too long for a device to read its id
_REMEMBERED_IDS = 1000
FOR_ANOTHER = "The reply to one client came on the connection of another."


class Pairing:
    """Which requests await a reply, and which recent payloads the device has reason to refuse."""

    _all: ClassVar[WeakSet["Pairing"]] = WeakSet()

    def __init__(self) -> None:
        self._all.add(self)
        self._own_ids: deque[object] = deque(maxlen=_REMEMBERED_IDS)
        self._others_ids: deque[object] = deque(maxlen=_REMEMBERED_IDS)
        self.awaited: list[tuple[object, Delivery]] = []  # the ids of requests with no reply yet
        self._open: list[Delivery] = []  # sent after the latest request that was answered
        self._risky: set[Delivery] = set()  # valid, but perhaps too long or oddly framed for the device
        self._junk: set[Delivery] = set()
        self._blamed: set[Delivery] = set()

    def sent(self, payload: bytes, delivery: Delivery, *, risky: bool = False) -> None:
        decoded = jsonrpc.decode(payload)
        requests = [m for m in decoded.members if dig(m, "method") is not None and m.get("id") is not None]
        self.awaited += [(request["id"], delivery) for request in requests]
        self.used([request["id"] for request in requests])
        self._open.append(delivery)
        is_request = dig(decoded.value, "method") is not None and "id" in decoded.value
        well_formed = dig(decoded.value, "jsonrpc") == "2.0" and is_request == delivery.expects_reply
        if decoded.json_problem or decoded.utf8_problem or not well_formed:
            self._junk.add(delivery)
        if risky or len(payload) > SURELY_FITS_BYTES:
            self._risky.add(delivery)

    def used(self, ids: list[object]) -> None:
        for pairing in list(self._all):
            (pairing._own_ids if pairing is self else pairing._others_ids).extend(ids)

    def is_for_another(self, value: Any) -> bool:
        """Firmware may send each reply to all its clients. Such a reply answers nothing that we asked."""
        ids = reply_ids(value)
        return (
            bool(ids)
            and ids[0] in self._others_ids
            and not self.awaits(ids[0])
            and ids[0] not in self._own_ids
        )

    def awaits(self, reply_id: object) -> bool:
        return any(jsonrpc.same_id(awaited, reply_id) for awaited, _ in self.awaited)

    def origin(self, value: Any) -> Delivery | None:
        """Takes note of a message from the device. None leaves its pairing to the client."""
        self.answered(reply_ids(value))
        if not isinstance(value, dict) or "method" in value or value.get("id") is not None:
            return None
        if not self._risky or "error" not in value:
            return None
        suspects = self.provocations()  # a device reads in order, and one long line may draw several errors
        origin = next((d for d in suspects if d not in self._blamed), suspects[-1])
        self._blamed.add(origin)
        if origin in self._risky and origin.expects_reply:
            origin.turned_down = "an error without an id"
        return origin

    def provocations(self) -> list[Delivery]:
        """The recent payloads that a device has reason to refuse."""
        return [d for d in self._open if d in self._junk or d in self._risky]

    def pending(self) -> list[Delivery]:
        return list(dict.fromkeys([*self._open, *(delivery for _, delivery in self.awaited)]))

    def answered(self, ids: list[object]) -> None:
        for reply_id in ids:
            entry = next((e for e in reversed(self.awaited) if jsonrpc.same_id(e[0], reply_id)), None)
            if entry is not None:
                self.awaited.remove(entry)
                self._pass(entry[1])

    def _pass(self, delivery: Delivery) -> None:
        """The device has read up to here."""
        passed = self._open[: self._open.index(delivery) + 1] if delivery in self._open else []
        del self._open[: len(passed)]
        for marked in (self._risky, self._junk, self._blamed):
            marked.difference_update(passed)


def off_record_id() -> int:
    """For a request of the transport's own. It is a number, as some firmware takes no other id."""
    return 2**30 + secrets.randbelow(2**30)


def reply_ids(value: Any) -> list[object]:
    """The ids of the responses in a message or a batch."""
    members = value if isinstance(value, list) else [value]
    return [m["id"] for m in members if dig(m, "id") is not None and "method" not in m]


class ByteStreamTransport(Transport):
    """Framed messages in one stream of bytes. A test may frame and write them in its own way."""

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.pairing = Pairing()

    @abstractmethod
    def frame(self, payload: bytes) -> bytes:
        """The bytes that carry one message."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Sends exactly these bytes."""

    def announce(self, payload: bytes, *, usual: bool = False) -> Delivery:
        """Says that `payload` is about to be written, so that it is screened and its reply expected.

        Unless it is framed in the `usual` way, errors without an id count as its refusal.
        """
        delivery = Delivery()
        self.observer.sending(payload, delivery)
        self.pairing.sent(payload, delivery, risky=not usual)
        return delivery

    def send(self, payload: bytes) -> Delivery:
        delivery = self.announce(payload, usual=True)
        self.write(self.frame(payload))
        return delivery

    def exhausted(self, delivery: Delivery) -> bool:
        return delivery.finished or delivery.refusal is not None

    def deliver(self, payload: bytes) -> None:
        """Hands a message from the device to the observer."""
        self.observer.received(payload, self.pairing.origin(jsonrpc.decode(payload).value))

    def deliver_if_ours(self, payload: bytes) -> None:
        """As `deliver`, where each client has a connection of its own."""
        if self.pairing.is_for_another(jsonrpc.decode(payload).value):
            self.observer.note("received", payload)
            self.observer.judge("jsonrpc.one-response", "another client's", FOR_ANOTHER)
        else:
            self.deliver(payload)
