"""The rules that watch every message from the device. They record what they find and never raise."""

from typing import Any

from hil.client.rules.conventions import CONVENTIONS, judge_conventions
from hil.client.rules.stateless import StatelessRules, own_rule
from hil.client.rules.tool_results import CONFORMS, ERROR_SHAPE, OutputSchemas, ToolResultRules
from hil.client.transcript import Transcript
from hil.wire import jsonrpc, schemas, stateless
from hil.wire.jsonrpc import Decoded, Json, dig
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, is_stateless

RULES = (
    "jsonrpc.utf8",
    "jsonrpc.valid-json",
    "jsonrpc.envelope",
    "jsonrpc.result-xor-error",
    "jsonrpc.error-object",
    "jsonrpc.response-id",
    "jsonrpc.one-response",
    "jsonrpc.server-request-id",
    "schema.result",
    "schema.params",
    "lifecycle.negotiated-only",
    "http.reply-content-type",
    "jsonrpc.reserved-codes",
    "jsonrpc.error-message-concise",
    "jsonrpc.notification-no-id",
    "jsonrpc.reserved-methods",
    "batch.not-sent",
    "lifecycle.version-respected",
    CONFORMS,
    ERROR_SHAPE,
    *CONVENTIONS,
)

_UNASSIGNED_CODES = frozenset(range(-32768, -32099)) - {jsonrpc.PARSE_ERROR, *range(-32603, -32599)}
_LOG = "notifications/message"
_LONG_MESSAGE_CHARS = 300
_LONG_REQUEST_BYTES = 500

# Who has to have declared what, before the device may send each method.
_NEEDS = {
    "roots/list": ("client", "roots"),
    "sampling/createMessage": ("client", "sampling"),
    "elicitation/create": ("client", "elicitation"),
    "notifications/message": ("server", "logging"),
    "notifications/tools/list_changed": ("server", "tools", "listChanged"),
    "notifications/prompts/list_changed": ("server", "prompts", "listChanged"),
    "notifications/resources/list_changed": ("server", "resources", "listChanged"),
    "notifications/resources/updated": ("server", "resources", "subscribe"),
}


def declares(capabilities: object, *path: str) -> bool:
    """An empty object declares a capability; null and false do not."""
    value = dig(capabilities, *path)
    return value is not None and value is not False


def was_too_long(ours: Json, response: Json) -> bool:
    """A buffer may be too short for our message, so that its id was never read."""
    is_refusal = response.get("id") is None and response.get("error") is not None
    return is_refusal and len(jsonrpc.encode(ours)) > _LONG_REQUEST_BYTES


def _without_echoes(result: Any, ours: object) -> Any:
    if not (isinstance(ours, dict) and isinstance(meta := dig(result, "_meta"), dict)):
        return result
    return result | {"_meta": {key: value for key, value in meta.items() if key not in ours}}


class Rules:
    """The rules for the messages of one connection."""

    def __init__(self, transcript: Transcript, output_schemas: OutputSchemas) -> None:
        self.revision = LAST_HANDSHAKE
        self.capabilities: Json | None = None  # {"client": ..., "server": ...} after the handshake
        self.stateless = StatelessRules(transcript.judge)
        self._tool_results = ToolResultRules(transcript.judge, output_schemas)
        self._transcript, self._judge = transcript, transcript.judge
        self._server_request_ids: set[object] = set()

    def payload(self, decoded: Decoded, subject: str) -> None:
        utf8, syntax = decoded.utf8_problem, decoded.json_problem
        self._judge("jsonrpc.utf8", subject, utf8 and f"In {subject}, {utf8}.")
        self._judge("jsonrpc.valid-json", syntax or "", syntax and f"Not valid JSON: {syntax}.")

    def envelope(self, message: Any) -> None:
        problem = None
        if not isinstance(message, dict):
            problem = "A message is not a JSON object."
        elif message.get("jsonrpc") != "2.0":
            problem = 'A message lacks "jsonrpc": "2.0".'
        elif "method" in message and not isinstance(message["method"], str):
            problem = "A message has a method that is not a string."
        self._judge("jsonrpc.envelope", problem or "", problem)

    def response(self, message: Json, request: Json | None) -> None:
        count = ("result" in message) + ("error" in message)
        case = "both" if count else "neither"
        problem = f"A response has {case} result {'and' if count else 'nor'} error."
        self._judge("jsonrpc.result-xor-error", case, None if count == 1 else problem)
        if message.get("error") is not None or ("error" in message and count == 1):
            self._error(message["error"], request)
        elif "result" in message and request is not None and isinstance(request.get("method"), str):
            self._result(message["result"], request)

    def response_id(self, message: Json, request: Json) -> None:
        unparsed = dig(message, "error", "code") == jsonrpc.PARSE_ERROR  # jsonrpc.unreadable-id judges its id
        if unparsed or was_too_long(request, message):
            return
        kind = f"{'string' if isinstance(request['id'], str) else 'number'} id"
        case = f"{kind} in {'an error' if message.get('error') is not None else 'a result'}"
        same = "id" in message and jsonrpc.same_id(message["id"], request["id"])
        self._judge("jsonrpc.response-id", case, None if same else f"A request's {case} came back changed.")

    def solicited(self, problem: str | None) -> None:
        self._judge("jsonrpc.one-response", problem or "", problem)

    def one_way_answered(self, message: Json) -> None:
        """A response came for this notification or response of ours."""
        if "method" in message:
            self._judge("jsonrpc.notification-unanswered", "answered", "A notification got a response.")
        else:
            self._judge("jsonrpc.response-unanswered", "answered", "A response got a response.")

    def framing(self, *, unasked_batch: bool) -> None:
        problem = "An array of messages came, though no batch had been sent."
        self._judge("batch.not-sent", "array", problem if unasked_batch else None)

    def call(self, message: Json) -> None:
        """A request or notification from the device."""
        method = message["method"]
        self._method(method)
        if method.startswith("notifications/"):
            problem = f"{method} has an id." if "id" in message else None
            self._judge("jsonrpc.notification-no-id", method, problem)
        elif "id" in message and not is_stateless(self.revision):
            self._server_request_id(message["id"], method)
        self._conventions(message.get("params"))
        if "params" in message and message["params"] is None:
            problems = [schemas.Problem("params", "is null; leave it out or send an object")]
        else:
            problems = schemas.params_problems(self.revision, method, message.get("params"))
        self._schema("schema.params", method, problems)
        # Without a handshake, the others have rules of their own.
        if self.capabilities is not None and (method == _LOG or not is_stateless(self.revision)):
            self._declared(method, self.capabilities)

    def applies_stateless(self, request: Json | None) -> bool:
        """A device of both eras answers in the older one unless the request names the newer."""
        return is_stateless(self.revision) and stateless.meta_of(request, stateless.VERSION) is not None

    def _declared(self, method: str, capabilities: Json) -> None:
        if method in _NEEDS:
            side, *path = _NEEDS[method]
            problem = f"{method} was sent, but the {side} did not declare {'.'.join(path)}."
            allowed = declares(capabilities, side, *path)
            self._judge("lifecycle.negotiated-only", method, None if allowed else problem)

    def _method(self, method: str) -> None:
        problem = f"The server sent {method}." if method.startswith("rpc.") else None
        self._judge("jsonrpc.reserved-methods", method, problem)
        foreign = method in schemas.server_methods(LAST_HANDSHAKE) - schemas.server_methods(self.revision)
        if is_stateless(self.revision) and not method.startswith("notifications/"):
            return  # no request may be sent at all
        problem = f"{method} was sent, which {self.revision} does not have." if foreign else None
        self._judge("lifecycle.version-respected", method, problem)

    def _conventions(self, body: object) -> None:
        only = self._transcript.only_rules
        if only is None or any(rule in only for rule in CONVENTIONS):  # it walks the whole message
            for judgement in judge_conventions(body):
                self._judge(*judgement)

    def _error(self, error: Any, request: Json | None) -> None:
        problem = None
        if not isinstance(error, dict):
            problem = "error is not an object."
        elif not jsonrpc.is_integer(error.get("code")):
            problem = "error.code is missing or not an integer."
        elif not isinstance(error.get("message"), str):
            problem = "error.message is missing or not a string."
        self._judge("jsonrpc.error-object", problem or "", problem)
        if problem is None:
            code = int(error["code"])
            problem = f"An error has the reserved code {code}." if code in _UNASSIGNED_CODES else None
            self._judge("jsonrpc.reserved-codes", str(code), problem)
            if self.applies_stateless(request):
                self.stateless.error(error)
            if request is not None:
                self._error_message(error["message"], jsonrpc.encode(request))

    def _error_message(self, text: str, request: bytes) -> None:
        """A message may quote the request, so what that brought in is not held against it."""
        problem = None
        if "\n" in text.strip() and b"\\n" not in request:
            problem = "An error's message has several lines."
        elif len(text) > _LONG_MESSAGE_CHARS + len(request):
            problem = f"An error's message is longer than {_LONG_MESSAGE_CHARS} characters."
        self._judge("jsonrpc.error-message-concise", problem or "", problem)

    def _result(self, result: Any, request: Json) -> None:
        method, revision = request["method"], self.revision
        if method == "initialize" and dig(result, "protocolVersion") in HANDSHAKE_REVISIONS:
            revision = result["protocolVersion"]
        elif is_stateless(revision) and not self.applies_stateless(request):
            return
        elif is_stateless(revision) and isinstance(result, dict):
            self.stateless.result(result, request)
            if stateless.asks_for_input(result):
                for asked in stateless.input_requests(result):
                    self._declared(
                        asked["method"], {"client": stateless.meta_of(request, stateless.CAPABILITIES)}
                    )
        self._conventions(_without_echoes(result, dig(request, "params", "_meta")))
        if isinstance(result, dict):
            self._tool_results.result(result, request, revision)
        as_task = dig(request, "params", "task") is not None
        self._schema(
            "schema.result", method, schemas.result_problems(revision, method, result, as_task=as_task)
        )

    def _schema(self, rule: str, method: str, problems: list[schemas.Problem]) -> None:
        if not problems:
            self._judge(rule, method, None)
        for problem in problems:
            where = f"{method} {problem.path}".strip()
            if own := own_rule(method, problem.path):
                finding = f"{problem.path} {problem.message}"
                self._judge(own, finding, f"In a result, {finding}.")
            else:
                self._judge(rule, where, f"{where}: {problem.message}")

    def _server_request_id(self, request_id: object, method: str) -> None:
        problem = None
        if not jsonrpc.is_request_id(request_id):
            problem = f"{method} has an id that is neither a string nor an integer."
        elif request_id in self._server_request_ids:
            problem = f"{method} reuses an id from earlier in the session."
        else:
            self._server_request_ids.add(request_id)
        self._judge("jsonrpc.server-request-id", method, problem)
