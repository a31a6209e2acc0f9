"""A session in a revision without a handshake. Checks use it as they use any other."""

from hil.client.connection import next_id
from hil.client.reply import Reply, Sent, objects
from hil.client.session import CLIENT_INFO, ClientSession
from hil.client.tasks import ExtensionTask, Task
from hil.wire import jsonrpc, mcp_headers, stateless
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import DISCOVER, LISTEN

MAX_ROUNDS = 8


class StatelessSession(ClientSession):
    """A session in which each request carries what the handshake used to."""

    stateless = True
    log_level: str | None = None
    _subscription: Sent | None = None
    _uris: tuple[str, ...] = ()

    def speak(self, revision: str) -> None:
        super().speak(revision)
        self.transport.speak_stateless(revision)

    def opening(self) -> tuple[str, Json | None]:
        return self.idle_method, None

    def initialize(self, revision: str, capabilities: Json | None = None, *, confirm: bool = True) -> Reply:
        """Declares these capabilities from now on, and asks for the device's."""
        self.speak(revision)
        self.client_capabilities, self._greeted = capabilities, True
        self._subscription, self._uris, self.log_level = None, (), None
        reply = self.request(self.idle_method)
        if self.idle_method == DISCOVER and isinstance(
            declared := dig(reply.message, "result", "capabilities"), dict
        ):
            self.capabilities = declared
        if isinstance(identity := dig(reply.message, "result", "_meta", stateless.SERVER), dict):
            self.server_info = identity
        if self.idle_method == DISCOVER:  # or they are only our guess
            self.dispatcher.rules.capabilities = {"server": self.capabilities}
        return reply

    def join(self, revision: str, capabilities: Json | None = None) -> Reply:
        return self.initialize(revision, capabilities)

    def request_fields(self) -> Json:
        level = {} if self.log_level is None else {stateless.LOG_LEVEL: self.log_level}
        return {
            stateless.VERSION: self.revision,
            stateless.CAPABILITIES: self.client_capabilities or {},
            stateless.CLIENT: CLIENT_INFO,
            **level,
        }

    def stamped(self, message: object) -> object:
        return stateless.stamped(message, self.request_fields())

    def pages(self, method: str) -> list[Json]:
        pages = super().pages(method)
        for tool in (tool for page in pages for tool in objects(page.get("tools"))):
            self.transport.endpoint.marks[str(tool.get("name"))] = mcp_headers.marks_of(tool)
        return pages

    def reply_to(self, sent: Sent, timeout: float | None = None, *, grace: bool = True) -> Reply:
        """Goes through the rounds of a request that needs input, for as long as `handlers` give it."""
        reply = self.first_reply(sent, timeout, grace=grace)
        for _ in range(MAX_ROUNDS):
            if (
                not (reply.needs_input and sent.regular)
                or (responses := self.responses_for(reply.result)) is None
            ):
                break
            reply = self.first_reply(self.retry(sent, reply.result, responses), timeout, grace=grace)
            sent.replies[0] = reply
        return reply

    def first_reply(self, sent: Sent, timeout: float | None = None, *, grace: bool = True) -> Reply:
        return super().reply_to(sent, timeout, grace=grace)

    def responses_for(self, asking: Json) -> Json | None:
        """None if a handler has no result. A client cannot send an error here: it does not come back."""
        responses = {}
        for request in stateless.input_requests(asking):
            answer = self.handlers.get(request["method"], lambda _: None)(request)
            if answer is None or "result" not in answer:
                return None
            responses[request["id"]] = answer["result"]
        return responses

    def retry(self, sent: Sent, asking: Json, responses: object) -> Sent:
        """Without the progress token, under which the count would start again."""
        request = sent.requests[0]
        params = request.get("params", {})
        params = params | {
            "_meta": {k: v for k, v in params.get("_meta", {}).items() if k != "progressToken"}
        }
        if "inputRequests" in asking:
            params["inputResponses"] = responses
        if "requestState" in asking:
            params["requestState"] = asking["requestState"]
        return self.start(request["method"], params)

    def start_task(self, name: str, arguments: Json | None = None, *, ttl_ms: int = 60_000) -> Task:
        """The extension has no way to ask for a TTL."""
        self.require("extensions", stateless.TASKS)
        own = self.client_capabilities or {}
        declared = own | {"extensions": {stateless.TASKS: {}} | own.get("extensions", {})}
        meta = {stateless.CAPABILITIES: declared}
        return ExtensionTask(self, self.call_tool(name, arguments, _meta=meta), meta, self.responses_for)

    def cancel(self, sent: Sent) -> None:
        if not self.transport.abandon(sent.delivery):
            super().cancel(sent)

    def set_log_level(self, level: str) -> bool:
        self.log_level = level
        if refused := self.request(self.idle_method).is_error:
            self.log_level = None
        return not refused

    def list_changes(self) -> Json:
        """The filter for every list whose changes the device says that it announces."""
        kinds = [kind for kind in ("tools", "prompts", "resources") if self.declares(kind, "listChanged")]
        return {f"{kind}ListChanged": True for kind in kinds}

    def open_subscription(self, wanted: Json, **options: object) -> Sent:
        """Returns once something has come for it. `Sent.notices` is what it carries."""
        sent = self.send(jsonrpc.request(next_id(), LISTEN, {"notifications": wanted}) | options)
        exhausted = self.transport.exhausted
        self.wait(lambda: sent.notices or sent.replies or exhausted(sent.delivery), 4 * self.quiet_period)
        if sent.notices:
            self.transport.endpoint.observed.granted_filters.add(jsonrpc.encode(wanted))
        sent.settled = True
        return sent

    def listen(self) -> bool:
        if not self.transport.listen():
            return False
        if self._subscription is None:
            self._renew()
        return self._subscription is None or not self._subscription.refused

    def subscribe(self, uris: list[str]) -> list[str]:
        self._uris = tuple(dict.fromkeys([*self._uris, *uris]))
        self._renew()
        notices = self._subscription.notices if self._subscription else []
        granted = [dig(each, "params", "notifications", "resourceSubscriptions") for each in notices]
        return [uri for uri in uris if any(isinstance(each, list) and uri in each for each in granted)]

    def unsubscribe(self, uri: str) -> bool:
        self._uris = tuple(each for each in self._uris if each != uri)
        self._renew()
        return True

    def close(self) -> None:
        if self.transport.endpoint.line:  # no hang-up ends them there
            for sent in [sent for sent in self.dispatcher.sent if sent.is_subscription and sent.unanswered]:
                self.cancel(sent)
                sent.unanswered.clear()
        super().close()

    def _renew(self) -> None:
        """A subscription's filter is fixed, so a change takes a new one."""
        if self._subscription is not None:
            self.cancel(self._subscription)
        wanted = self.list_changes() | ({"resourceSubscriptions": list(self._uris)} if self._uris else {})
        self._subscription = self.open_subscription(wanted) if wanted and self.transport.listen() else None
