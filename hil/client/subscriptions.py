"""A subscription to one resource, for users' own tests."""

from collections.abc import Callable

from hil.client.connection import Connection
from hil.client.reply import objects
from hil.transports.base import Delivery
from hil.wire.jsonrpc import Json, dig


class Subscription:
    """Counts the updates of a resource, from when it is made."""

    def __init__(self, mcp: Connection, uri: str, unsubscribe: Callable[[str], bool]) -> None:
        self.uri = uri
        self.updates = 0
        self._awaited = 0
        self._mcp, self._unsubscribe = mcp, unsubscribe
        mcp.dispatcher.watchers.append(self._count)

    def __repr__(self) -> str:
        return "subscription"

    def wait(self, timeout: float | None = None) -> bool:
        """Whether an update has come since the last `wait`, or comes before the deadline."""
        came = self._mcp.wait(lambda: self.updates > self._awaited, timeout)
        self._awaited = self.updates
        return came

    def read(self) -> str:
        """The resource's text items, joined by newlines."""
        contents = objects(self._mcp.request("resources/read", {"uri": self.uri}).result.get("contents"))
        return "\n".join(each["text"] for each in contents if isinstance(each.get("text"), str))

    def close(self) -> bool:
        """Whether the device agrees. Updates that come all the same are still counted."""
        return self._unsubscribe(self.uri)

    def _count(self, message: Json, _: Delivery | None) -> None:
        """An update may name a part of the resource."""
        named = str(dig(message, "params", "uri"))
        is_ours = named == self.uri or named.startswith(self.uri.removesuffix("/") + "/")
        self.updates += is_ours and message.get("method") == "notifications/resources/updated"
