"""A service's lifecycle and events, as ESP Service documents them. Results are ESP-IDF's error names."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

OK = "ESP_OK"
INVALID_ARG = "ESP_ERR_INVALID_ARG"
INVALID_STATE = "ESP_ERR_INVALID_STATE"
NOT_FOUND = "ESP_ERR_NOT_FOUND"
HOOK_ERROR = "ESP_ERR_INVALID_CRC"
STATE_CHANGED, ANY_EVENT = 65534, 65535
INBOX_DEPTH = 4

# For each operation: the states that allow it, and where it leads.
MOVES = {
    "start": (("INITIALIZED",), "RUNNING"),
    "stop": (("RUNNING", "PAUSED", "ERROR"), "INITIALIZED"),
    "pause": (("RUNNING",), "PAUSED"),
    "resume": (("PAUSED",), "RUNNING"),
}


@dataclass
class Event:
    """An event that a service has published."""

    id: int
    text: str
    payload: int | None = None
    holders: int = 1


class Service:
    """One service and its state."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.born = False
        """Whether init has been called on it."""
        self.state = "UNINITIALIZED"
        self.last_error = OK
        self.sabotaged = "none"
        self.subscribed_since_init = 0
        self.subscriptions: list[tuple[int, str]] = []
        self.inbox: deque[Event] = deque()

    @property
    def exists(self) -> bool:
        return self.state != "UNINITIALIZED"


class Events:
    """Delivers events to their subscribers."""

    def __init__(self, trace: Callable[[str], None]) -> None:
        self._trace = trace

    def subscribe(self, service: Service, event_id: int, way: str) -> str:
        if not service.exists:
            return INVALID_STATE
        service.subscriptions.append((event_id, way))
        return OK

    def unsubscribe(self, service: Service, event_id: int) -> str:
        if not service.exists:
            return INVALID_STATE
        before = service.subscriptions
        service.subscriptions = [each for each in before if event_id not in (ANY_EVENT, each[0])]
        return OK if len(service.subscriptions) < len(before) else NOT_FOUND

    def publish(self, service: Service, event_id: int, payload: int) -> str:
        event = Event(event_id, f"event {event_id} payload {payload}", payload)
        result = INVALID_ARG if event_id == 0 else OK if service.exists else INVALID_STATE
        if result == OK:
            self.deliver(service, event)
        self.let_go(service, event)
        return result

    def deliver(self, service: Service, event: Event) -> None:
        for wanted, way in service.subscriptions:
            if not self.matches(wanted, event):
                continue
            if way != "queue":
                self._trace(f"{service.name} {way} {event.text}")
            elif len(service.inbox) < INBOX_DEPTH:
                self.enqueue(service, event)

    def matches(self, wanted: int, event: Event) -> bool:
        return wanted in (ANY_EVENT, event.id)

    def enqueue(self, service: Service, event: Event) -> None:
        event.holders += 1
        service.inbox.append(event)

    def drain(self, service: Service) -> str:
        while service.inbox:
            event = service.inbox.popleft()
            self._trace(f"{service.name} queue {event.text}")
            self.let_go(service, event)
        return OK

    def let_go(self, service: Service, event: Event) -> None:
        event.holders -= 1
        if event.holders == 0 and event.payload is not None:
            self._trace(f"{service.name} released {event.payload}")


class Lifecycle:
    """Moves services between their states."""

    def __init__(self, events: Events, trace: Callable[[str], None]) -> None:
        self._events = events
        self._trace = trace

    def operate(self, service: Service, operation: str) -> str:
        if operation == "init":
            return self._init(service)
        if operation == "deinit":
            return self._deinit(service)
        if operation not in MOVES:
            return self.run_hook(service, operation)
        sources, target = MOVES[operation]
        if service.state not in sources:
            return OK if operation == "stop" else INVALID_STATE
        if (result := self.run_hook(service, operation)) != OK:
            service.last_error, target = result, "ERROR"
        self.move(service, target)
        return result

    def run_hook(self, service: Service, operation: str) -> str:
        self._trace(f"{service.name} on_{operation}")
        return HOOK_ERROR if service.sabotaged == operation else OK

    def move(self, service: Service, state: str) -> None:
        old, service.state = service.state, state
        if state != old:
            self._events.deliver(service, Event(STATE_CHANGED, f"{old}>{state}"))

    def _init(self, service: Service) -> str:
        if (result := self.run_hook(service, "init")) == OK:
            service.last_error, service.subscribed_since_init = OK, 0
            service.subscriptions = [(STATE_CHANGED, "changed")]
            self.move(service, "INITIALIZED")
        return result

    def _deinit(self, service: Service) -> str:
        if service.exists:
            self.operate(service, "stop")
            self.run_hook(service, "deinit")
            self.move(service, "UNINITIALIZED")
            service.subscriptions = []
        return OK
