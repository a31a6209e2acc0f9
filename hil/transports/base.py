"""What every way of carrying messages has in common."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

from hil.transports.capacity import Capacity
from hil.transports.channel import Channel
from hil.transports.observations import Observations
from hil.wire.mcp_headers import Marks

Medium = Literal["network", "serial", "console", "dialled"]
QUIET_S = 0.5


@dataclass
class StreamSlots:
    """Firmware may hold the slot of a closed event stream until it next writes to it."""

    release_s: float = 30.0
    last_closed: float = float("-inf")
    need_nudging: bool = False  # the device is known to run mcp-c-sdk


@dataclass
class Endpoint:
    """Where one transport of a device is served. All connections to it share one of these."""

    url: str = field(repr=False)  # a query string may hold a token
    timeout: float = 10.0
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tls: ssl.SSLContext | None = None
    slots: StreamSlots = field(default_factory=StreamSlots)  # one for all endpoints of a device
    capacity: Capacity = field(default_factory=Capacity)  # likewise
    line: Channel | None = None  # a serial line or a dialled connection, whose name is then in `url`
    marks: dict[str, Marks] = field(default_factory=dict)  # by tool: the arguments that headers repeat
    idle_method: str = "ping"  # a request with no effect that the device answers after a handshake
    post_headers: Mapping[str, str] = field(default_factory=dict)  # for a server that refuses the usual ones
    observed: Observations = field(default_factory=Observations)
    quiet_s: float = QUIET_S  # the longest that the device takes to send something of its own accord

    @property
    def stream_release_s(self) -> float:
        return self.slots.release_s

    @property
    def last_stream_closed(self) -> float:
        return self.slots.last_closed

    @last_stream_closed.setter
    def last_stream_closed(self, when: float) -> None:
        self.slots.last_closed = when


class Delivery:
    """What became of one payload that was sent."""

    def __init__(self) -> None:
        self.finished = False  # the transport knows that nothing more will come for it
        self.expects_reply = False  # set by the client: the payload holds a well-formed request
        self.answered = False  # set by the client once it has the replies that it waits for
        self.failure: str | None = None  # the connection broke
        self.status: int | None = None  # of the HTTP response, where there is one
        self.turned_down: str | None = None

    @property
    def refusal(self) -> str | None:
        """How the transport itself turned the payload down, such as with an HTTP error status."""
        return self.turned_down

    def describe(self) -> str:
        """Completes "No reply: ..."."""
        return self.failure or self.refusal or "nothing came back"


class Observer(Protocol):
    """The session on top. It is told of all traffic, also of what a test sends around it."""

    def sending(self, payload: bytes, delivery: Delivery) -> None:
        """Called before any byte leaves; raises to forbid the payload."""

    def received(self, payload: bytes, delivery: Delivery | None) -> None:
        """`delivery` is the one that the payload came back on, where the transport can tell."""

    def note(self, label: str, text: str | bytes) -> None:
        """A line for the transcript."""

    def judge(self, requirement: str, case: str, problem: str | None) -> None:
        """The result of applying a rule that only the transport can apply."""

    def request_health_check(self) -> None:
        """A connection broke or a deadline passed, so the device may be down."""


class Transport(ABC):
    """One client's connection to a device. Blocking, and with no threads: only `poll` reads."""

    name: ClassVar[str]
    medium: ClassVar[Medium] = "network"
    schemes: ClassVar[tuple[str, ...]] = ("http", "https")  # of its URLs, the plain one first
    # Whether each delivery finishes by itself. If not, silence is proven with a following request.
    finishes_deliveries: ClassVar[bool] = False

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        self.endpoint = endpoint
        self.observer = observer
        self.spent = False  # the device refused a payload by ending the connection

    @classmethod
    def over(cls, endpoint: Endpoint) -> "type[Transport]":
        """The class that speaks this transport to that endpoint."""
        return cls

    @abstractmethod
    def send(self, payload: bytes) -> Delivery:
        """Frames and sends any bytes, without waiting for an answer. A failure is put in the delivery."""

    @abstractmethod
    def poll(self, timeout: float) -> None:
        """Hands what has arrived to the observer. Returns on the first activity, or after `timeout`."""

    @abstractmethod
    def close(self) -> None:
        """Frees all that this connection holds on the device. Never raises for a dead device."""

    def listen(self) -> bool:
        """Makes sure that messages which the device starts can arrive. False if they cannot."""
        return True

    def established(self, delivery: Delivery, revision: str) -> None:  # noqa: B027
        """`delivery` carried the initialize request, and `revision` was agreed."""

    def speak_stateless(self, revision: str) -> None:  # noqa: B027
        """All requests from now on are of this revision, which has no handshake."""

    def abandon(self, delivery: Delivery) -> bool:
        """Cancels a request by the transport's own means. False if it takes a notification."""
        return False

    def exhausted(self, delivery: Delivery) -> bool:
        """Whether it is certain that no reply to `delivery` can still come."""
        return delivery.finished

    def resume(self, delivery: Delivery) -> Delivery | None:
        """A delivery that continues one that finished unanswered, where the protocol has that."""
        return None

    def wait(self, done: Callable[[], object], timeout: float | None = None) -> bool:
        """Polls until `done()`. False if the deadline passed first."""
        clock = self.endpoint.capacity.rate_limit.clock
        deadline = clock() + (self.endpoint.timeout if timeout is None else timeout)
        while not done():
            remaining = deadline - clock()
            if remaining <= 0:
                return False
            self.poll(remaining)
        return True
