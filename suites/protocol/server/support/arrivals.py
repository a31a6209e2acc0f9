"""The order in which a device's messages arrive, which is certain only within one stream."""

from dataclasses import dataclass

from hil.client.session import ClientSession
from hil.transports.base import Delivery
from hil.wire.jsonrpc import Json, dig

MAX_ARRIVALS = 20_000
PROGRESS = "notifications/progress"


@dataclass(frozen=True)
class Arrival:
    """One message from the device, and where it came."""

    position: int
    message: Json
    stream: Delivery | None  # None on a transport that has only one

    def param(self, *path: str) -> object:
        return dig(self.message, "params", *path)

    def follows(self, other: "Arrival") -> bool:
        """Whether it was certainly sent later."""
        return self.stream is other.stream and self.position > other.position


class Arrivals(list[Arrival]):
    """All that a session receives from now on."""

    def __init__(self, mcp: ClientSession) -> None:
        self._mcp = mcp
        mcp.watch(self._received)

    def of(self, method: str, start: int = 0, end: int | None = None) -> list[Arrival]:
        return [arrival for arrival in self[start:end] if arrival.message.get("method") == method]

    def drain(self, seconds: float) -> int:
        """Lets in what is under way on any stream. Whatever is past the returned position was sent later."""
        pause(self._mcp, seconds)
        self._mcp.fence()
        return len(self)

    def _received(self, message: Json, delivery: Delivery | None) -> None:
        if len(self) < MAX_ARRIVALS:
            self.append(Arrival(len(self), message, delivery))


def pause(mcp: ClientSession, seconds: float) -> None:
    """Keeps reading, and answering the device's requests."""
    mcp.wait(lambda: False, seconds)


def setbacks(progress: list[Arrival]) -> list[tuple[Json, Json]]:
    """Successive notifications with one token whose value does not rise."""
    found = []
    latest: dict[tuple[str, Delivery | None], tuple[float, Json]] = {}
    for arrival in progress:
        if isinstance(value := arrival.param("progress"), int | float):
            key = (repr(arrival.param("progressToken")), arrival.stream)
            if key in latest and value <= latest[key][0]:
                found.append((latest[key][1], arrival.message))
            latest[key] = (value, arrival.message)
    return found
