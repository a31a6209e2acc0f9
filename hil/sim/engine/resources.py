"""Resources, their templates and subscriptions."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, required
from hil.sim.engine.pages import Pages
from hil.sim.engine.revisions import trim
from hil.sim.engine.session import Call, Session

RESOURCE_NOT_FOUND = -32002
MAX_SUBSCRIPTIONS = 32
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[!-~]{0,512}")
_VARIABLE = re.compile(r"\\\{(\w+)\\\}")


@dataclass
class Resource:
    """One resource or template."""

    uri: str
    """A template when it holds a {variable}."""
    name: str
    mime_type: str
    read: Callable[..., Json]
    """Takes the variables, and gives the text or blob member."""

    @property
    def is_template(self) -> bool:
        return "{" in self.uri

    def match(self, uri: str) -> re.Match[str] | None:
        return re.fullmatch(_VARIABLE.sub(r"(?P<\1>(?:[\\w.~-]|%[0-9A-Fa-f]{2})+)", re.escape(self.uri)), uri)

    def listing(self, revision: str) -> Json:
        address = {"uriTemplate" if self.is_template else "uri": self.uri}
        members = {"name": self.name, "title": self.name.capitalize(), "mimeType": self.mime_type}
        return trim("listing", address | members, revision)


class Resources:
    """Serves the resources methods."""

    def __init__(self, engine: Engine, pages: Pages) -> None:
        self.all: list[Resource] = []
        self._engine = engine
        self._pages = pages
        engine.capabilities["resources"] = {"subscribe": True, "listChanged": True}
        engine.handlers |= {
            "resources/list": self._list,
            "resources/templates/list": self._list,
            "resources/read": self._read,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
        }

    def contents(self, uri: str) -> Json:
        for resource in self.all:
            if match := resource.match(uri):
                return {"uri": uri, "mimeType": resource.mime_type} | resource.read(**match.groupdict())
        raise RpcError(RESOURCE_NOT_FOUND, "Resource not found", {"uri": uri})

    def is_subscribed(self, session: Session, uri: str) -> bool:
        return uri in session.subscriptions

    def updated(self, uri: str) -> None:
        for session in self._engine.sessions:
            if self.is_subscribed(session, uri):
                self._engine.announce(session, "notifications/resources/updated", {"uri": uri})

    def list_changed(self) -> None:
        for session in self._engine.sessions:
            self._engine.announce(session, "notifications/resources/list_changed")

    async def _list(self, call: Call) -> Json:
        templates = call.method == "resources/templates/list"
        listings = {i: r.listing(call.revision) for i, r in enumerate(self.all) if r.is_template == templates}
        return self._pages.page(call, "resourceTemplates" if templates else "resources", listings)

    async def _read(self, call: Call) -> Json:
        try:
            return {"contents": [self.contents(_uri(call))]}
        except RpcError as error:
            if call.session.stateless and error.code == RESOURCE_NOT_FOUND:
                error.code = INVALID_PARAMS
            raise

    async def _subscribe(self, call: Call) -> Json:
        subscriptions = call.session.subscriptions | {self.contents(_uri(call))["uri"]}
        if len(subscriptions) > MAX_SUBSCRIPTIONS:
            raise RpcError(INVALID_PARAMS, f"A session has at most {MAX_SUBSCRIPTIONS} subscriptions")
        call.session.subscriptions = subscriptions
        return {}

    async def _unsubscribe(self, call: Call) -> Json:
        call.session.subscriptions.discard(_uri(call))
        return {}


def _uri(call: Call) -> str:
    uri = required(call.params, "uri", str)
    if not _URI.fullmatch(uri):
        raise RpcError(INVALID_PARAMS, "Invalid params: uri is not a URI, or is too long")
    return uri
