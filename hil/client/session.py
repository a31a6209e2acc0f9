"""MCP on top of a connection: the handshake, and finding out what the device offers."""

import contextlib
import re
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from hil.client.connection import Connection
from hil.client.dispatcher import INITIALIZED, NOTIFICATION_IGNORED
from hil.client.pagination import walk_pages
from hil.client.reply import Reply, Sent, objects
from hil.client.rules.messages import declares
from hil.client.subscriptions import Subscription
from hil.client.tasks import Task
from hil.client.tool_policy import ToolPolicy, allow_options
from hil.client.transcript import Transcript
from hil.errors import Blocked, CheckPrevented, NoReply, NoRoomForSession, SessionEnded, SkipCheck, Violation
from hil.json_values import as_object
from hil.transports.base import Delivery, Endpoint, Transport
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.transports.streamable_http import StreamableHttp
from hil.wire.jsonrpc import Json, dig, notification
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, OLDEST

MAX_LISTED = 10_000
CLIENT_INFO = {"name": "pytest-mcp-hil", "version": version("pytest-mcp-hil")}

# For each list: its capability, the member that holds the items, and the member that identifies one.
LISTS = {
    "tools/list": ("tools", "tools", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
    "prompts/list": ("prompts", "prompts", "name"),
}
_READ_A_NOTIFICATION_S = 0.02
TABLE_IS_FULL = re.compile(
    r"(too many|max|no (free|more|room)|out of).{0,30}(session|client)|session.{0,30}(limit|full)", re.I
)
_CORE_TASKS = "2025-11-25"

Listings = dict[str, list[Json] | Blocked]


def initialize_params(revision: str, capabilities: Json | None = None) -> Json:
    return {"protocolVersion": revision, "capabilities": capabilities or {}, "clientInfo": CLIENT_INFO}


class ClientSession(Connection):
    """An MCP session with the device. It is the `mcp` fixture."""

    stateless = False
    idle_is_served = True  # false if the device has nothing but errors for every idle method

    def __init__(
        self,
        transport: type[Transport],
        endpoint: Endpoint,
        transcript: Transcript,
        policy: ToolPolicy,
        listings: Listings | None = None,
    ) -> None:
        """Sessions that share `listings` walk each list only once between them."""
        super().__init__(transport, endpoint, transcript, policy)
        self.revision = LAST_HANDSHAKE
        self.capabilities: Json = {}
        self.server_info: Json = {}
        self.client_capabilities: Json | None = None
        self._greeted = False
        self._hello: tuple[Delivery, Reply] | None = None
        self._listings = {} if listings is None else listings

    def __repr__(self) -> str:
        return "mcp"

    @property
    def is_untouched(self) -> bool:
        """Whether a new session would do as well as this one."""
        methods = {request.get("method") for sent in self.dispatcher.sent for request in sent.requests}
        listens = self.transport.finishes_deliveries and getattr(self.transport, "stream", None) is not None
        return methods <= {"initialize", "ping", *LISTS} and not listens

    @property
    def carrier(self) -> str:
        """The method for a request whose form is under test. In its plain form, it gets a result."""
        if not self.idle_is_served:
            raise CheckPrevented(blocked_by="discover.implemented" if self.stateless else "ping.empty-result")
        return self.idle_method

    @property
    def calls(self) -> list[Json]:
        """The requests and notifications that the device has sent, and that have not been taken."""
        return list(self.dispatcher.calls)

    @property
    def history(self) -> list[Sent]:
        """What this session has sent, the oldest first."""
        return list(self.dispatcher.sent)

    def take_calls(self) -> list[Json]:
        """As `calls`. From now on they are forgotten, also by `received`."""
        calls = self.calls
        self.dispatcher.calls.clear()
        return calls

    def watch(self, watcher: Callable[[Json, Delivery | None], None]) -> None:
        """Tells `watcher` of each message from now on, and of the stream that it came on."""
        self.dispatcher.watchers.append(watcher)

    def note(self, text: str, about: Sent | None = None) -> None:
        """Adds a remark to the transcript, and to the evidence of what was sent."""
        entry = self.transcript.note("" if about is None else "sent", text)
        if about is not None:
            about.traffic.append(entry)

    def may_call(self, name: str) -> bool:
        """Whether the user allows this tool, or the device has listed it as read-only."""
        return self.policy.allows(name)

    def speak(self, revision: str) -> None:
        """Holds the device to this revision, before anything is agreed."""
        self.revision = self.dispatcher.rules.revision = revision

    def opening(self) -> tuple[str, Json | None]:
        """The method and params of a client's first request."""
        return "initialize", initialize_params(self.revision)

    def request_fields(self) -> Json:
        """What the _meta of every request holds."""
        return {}

    def reply_to(self, sent: Sent, timeout: float | None = None, *, grace: bool = True) -> Reply:
        try:
            return super().reply_to(sent, timeout, grace=grace)
        except NoReply as error:
            if sent.delivery.status == 404 and self.transport.endpoint.capacity.binds_sessions:
                raise CheckPrevented(blocked_by="session.outlives-connection") from None
            if self._was_ended_unused(sent):
                raise SessionEnded(*error.findings) from None
            raise

    def initialize(self, revision: str, capabilities: Json | None = None, *, confirm: bool = True) -> Reply:
        """Offers a revision. If the device answers with a known one, adopts it and, if `confirm`, says so."""
        started = time.monotonic()
        sent = self.start("initialize", initialize_params(revision, capabilities))
        first_delivery = sent.delivery
        self.require_room(sent)
        try:
            reply = self.reply_to(sent)
        except NoReply as error:
            if _says_it_is_full(sent):  # whatever this check has put in the request
                error.requirement = "lifecycle.initialize"
            raise
        agreed = dig(reply.message, "result", "protocolVersion")
        if agreed in HANDSHAKE_REVISIONS:
            self._adopt(reply, capabilities)
            self.transport.established(first_delivery, agreed)
            self._hello = first_delivery, reply
            if line := self.transport.endpoint.line:
                line.greeting = reply.message
            if confirm:
                self._confirm(round_trip=time.monotonic() - started)
        return reply

    def require_room(self, opening: Sent) -> None:
        """Raises if this initialize request met a table that is full of sessions which we cannot end."""
        if self.transport.endpoint.capacity.keeps_sessions and _says_it_is_full(self.settle(opening)):
            raise NoRoomForSession

    def join(self, revision: str, capabilities: Json | None = None) -> Reply:
        """Like `initialize`, but goes on in a serial line's session if the device allows only one."""
        reply = self.initialize(revision, capabilities)
        line = self.transport.endpoint.line
        if not (reply.is_error and line and line.greeting):
            return reply
        if capabilities:
            raise SkipCheck("it needs a new handshake, and the device allows only one on this line")
        self._adopt(greeting := Reply(line.greeting, "initialize"), None)
        return greeting

    def share_session(self, other: "ClientSession") -> None:
        """Joins the session of `other` over HTTP, if that has had a handshake."""
        if other._hello is None:
            return
        delivery, reply = self._hello = other._hello
        assert isinstance(self.transport, HttpTransport)
        assert isinstance(delivery, HttpExchange)
        self._adopt(reply, other.client_capabilities)
        self.transport.on_head(delivery)
        self.transport.established(delivery, self.revision)

    def listen(self) -> bool:
        """The run's first GET stream shows whether a server with one task is stuck in its handler."""
        transport, capacity = self.transport, self.transport.endpoint.capacity
        listening = transport.listen()
        if listening and isinstance(transport, StreamableHttp) and capacity.stream_blocks is None:
            sent = self.start(self.idle_method)
            with contextlib.suppress(Violation):
                self.reply_to(sent)
            capacity.stream_blocks = not (sent.replies or sent.delivery.finished)
            if capacity.stream_blocks and transport.stream is not None:
                transport.stream.close(reset=True)
                transport.abandon(sent.delivery)
                return False
        return listening

    def declares(self, *path: str) -> bool:
        if path[:1] == ("tasks",) and self.revision != _CORE_TASKS:  # some servers declare it in every one
            return False
        return declares(self.capabilities, *path)

    def require(self, *path: str) -> None:
        """Skips the test unless the device declares this capability."""
        if not self.declares(*path):
            raise SkipCheck(f"the device does not declare the capability {'.'.join(path)}")

    def call_tool(self, name: str, arguments: Json | None = None, **params: Any) -> Reply:
        """Calls a tool. Skips the test if the tool is not allowed, and fails it if there is no such tool."""
        may_be_read_only = not self.policy.allows(name) and self.declares("tools")
        if may_be_read_only and all(tool["name"] != name for tool in self.tools()):
            del self._listings["tools/list"]  # the tool may be newer than the list
            self.tools()
        return self.request("tools/call", {"name": name, "arguments": arguments or {}, **params})

    def start_task(self, name: str, arguments: Json | None = None, *, ttl_ms: int = 60_000) -> Task:
        """Calls a tool as a task. Skips the test if the device has none."""
        self.require("tasks", "requests", "tools", "call")
        return Task(self, self.call_tool(name, arguments, task={"ttl": ttl_ms}))

    def watch_resource(self, uri: str) -> Subscription:
        """Subscribes. Skips the test if the device has no subscriptions, and fails it on a refusal."""
        self.require("resources", "subscribe")
        if not self.listen():
            raise SkipCheck("the device offers no way to listen for updates")
        subscription = Subscription(self, uri, self.unsubscribe)
        if not self.subscribe([uri]):
            raise Violation(f"The subscription to {uri} was refused.")
        return subscription

    def cancel(self, sent: Sent) -> None:
        """Gives up a request, without waiting."""
        params = {"requestId": sent.requests[0]["id"], "reason": "A test"}
        self.send(notification("notifications/cancelled", params))

    def set_log_level(self, level: str) -> bool:
        """Whether the device takes it."""
        return not self.request("logging/setLevel", {"level": level}).is_error

    def subscribe(self, uris: list[str]) -> list[str]:
        """The resources for which the device agrees to send updates."""
        return [uri for uri in uris if not self.request("resources/subscribe", {"uri": uri}).is_error]

    def unsubscribe(self, uri: str) -> bool:
        return not self.request("resources/unsubscribe", {"uri": uri}).is_error

    def tools(self) -> list[Json]:
        tools = self.listing("tools/list")
        self.policy.learn(tools, in_oldest_revision=self.revision == OLDEST)
        return tools

    def resources(self) -> list[Json]:
        return self.listing("resources/list")

    def resource_templates(self) -> list[Json]:
        return self.listing("resources/templates/list")

    def prompts(self) -> list[Json]:
        return self.listing("prompts/list")

    def allowed_tools(self) -> list[Json]:
        """The tools that may be called. Skips the test if there are none."""
        tools = self.tools()
        allowed = [tool for tool in tools if self.policy.allows(tool["name"])]
        if not tools:
            raise SkipCheck("the device lists no tools")
        if not allowed:
            example = allow_options(self.policy.suggested[:1])
            raise SkipCheck(f"no tool is allowed{f'; for instance, add {example}' if example else ''}")
        return allowed

    def listing(self, method: str) -> list[Json]:
        """The items on all pages that have an identifier. Skips the test if the capability is missing."""
        self.require(LISTS[method][0])
        if method not in self._listings:
            try:
                self._listings[method] = self.listing_now(method)
            except Blocked as error:
                self._listings[method] = error
        if isinstance(listing := self._listings[method], Blocked):
            raise listing
        return listing

    def listing_now(self, method: str) -> list[Json]:
        """As `listing`, but asked for anew, and whatever the device declares."""
        _, member, key = LISTS[method]
        items = [item for page in self.pages(method) for item in objects(page.get(member))]
        items = [item for item in items if isinstance(item.get(key), str)][:MAX_LISTED]
        if method == "tools/list":
            self.policy.learn(items, in_oldest_revision=self.revision == OLDEST)
        return items

    def pages(self, method: str) -> list[Json]:
        """The result of each page. A walk that breaks off is recorded, and returns what it has."""
        return walk_pages(self, method)

    def _was_ended_unused(self, sent: Sent) -> bool:
        """Whether the first request after the handshake got 404, on another connection than that had."""
        exchange = sent.delivery
        if not (isinstance(exchange, HttpExchange) and exchange.status == 404):
            return False
        if exchange.reused and not exchange.borrowed:
            return False
        return bool(getattr(self.transport, "session_id", None)) and self.history[2:] == [sent]

    def _confirm(self, round_trip: float) -> None:
        """Ends the handshake. A device that never answers this POST costs one deadline, not one a session."""
        observed = self.transport.endpoint.observed
        if observed.ignores_notifications:
            sent = self.send(notification(INITIALIZED))
            patience = min(round_trip + _READ_A_NOTIFICATION_S, self.quiet_period)
            self.wait(lambda: sent.delivery.finished, patience)
        else:
            sent = self.notify(INITIALIZED)
        if not self.transport.finishes_deliveries or sent.delivery.finished or sent.delivery.status:
            observed.ignores_notifications = None
            return
        assert isinstance(sent.delivery, HttpExchange)
        sent.delivery.close()  # it may hold the device's only socket
        if not observed.ignores_notifications:
            self.fence()  # raises if the device answers nothing else either
        has_clause = self.transport.name == "streamable-http" and self.revision != OLDEST
        broken = "http.notification-accepted" if has_clause else "robustness.no-hang"
        observed.ignores_notifications, observed.ignored_notification = broken, sent
        self.transcript.judge(broken, INITIALIZED, NOTIFICATION_IGNORED, sent.traffic)

    def _adopt(self, greeting: Reply, capabilities: Json | None) -> None:
        self.revision = self.dispatcher.rules.revision = greeting.result["protocolVersion"]
        self.capabilities = as_object(greeting.result.get("capabilities"))
        self.server_info = as_object(greeting.result.get("serverInfo"))
        self.dispatcher.rules.capabilities = {"client": capabilities, "server": self.capabilities}
        self.client_capabilities, self._greeted = capabilities, True

    def _start_over(self) -> None:
        super()._start_over()
        if self._greeted:
            self.initialize(self.revision, self.client_capabilities)


def _says_it_is_full(opening: Sent) -> bool:
    said = " ".join(entry.text for entry in opening.traffic if entry.label == "received")
    return opening.delivery.status == 503 or (opening.refused and bool(TABLE_IS_FULL.search(said)))
