"""The rules that 2026-07-28 adds. What a message may be depends on its request alone."""

from collections.abc import Callable, Iterable

from hil.text import printable
from hil.wire import jsonrpc, schemas, stateless
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import ACKNOWLEDGED, FILTERS, LISTEN, SUBSCRIPTION, meta_of

Judge = Callable[[str, str, str | None], None]

_MAY_ASK = ("tools/call", "resources/read", "prompts/get")
_WITHDRAWN_CODES = (-32002, -32042)
_LOG = "notifications/message"


def own_rule(method: str, path: str) -> str | None:
    """For a member of many results, whose defect would otherwise be reported once for each method."""
    if path in ("ttlMs", "cacheScope") and _is_cacheable(method):
        return "cache.hints"
    return "result.type" if path == "resultType" else None


def _is_cacheable(method: str) -> bool:
    return method in ("server/discover", "resources/read") or method.endswith("/list")


class StatelessRules:
    """The rules for the messages of a revision without a handshake."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    def result(self, result: Json, request: Json) -> None:
        method, kind = request["method"], result.get("resultType")
        unknown = isinstance(kind, str) and kind not in ("complete", "input_required", "task")
        shown = printable(str(kind), 40)
        self._check("result.type", unknown, f'A result has the unknown resultType "{shown}".')
        if method == "tasks/get":  # its shape depends on its status, and does not name this member
            self._check("result.type", kind != "complete", 'The resultType of tasks/get is not "complete".')
        anonymous = dig(result, "_meta", stateless.SERVER) is None
        self._check("result.server-info", anonymous, f"A result has no {stateless.SERVER} in its _meta.")
        if kind == "complete" and _is_cacheable(method):
            self._judge("cache.hints", method, None)  # the schema says what is wrong with them
        elif kind == "input_required" and method != "tasks/get":
            self._check("mrtr.supported-methods", method not in _MAY_ASK, f"{method} asked for input.")
            empty = "inputRequests" not in result and "requestState" not in result
            self._check("mrtr.not-empty", empty, "A result asks for input, with no request and no state.")
        elif kind == "task" and method != "tasks/get":
            declared = dig(meta_of(request, stateless.CAPABILITIES), "extensions", stateless.TASKS)
            problem = "A request without the tasks extension got a task."
            self._check("async.declared-clients-only", declared is None, problem)
            self._check("async.tool-calls-only", method != "tools/call", f"{method} got a task.")

    def error(self, error: Json) -> None:
        code = int(error["code"])
        undefined = code in range(-32099, -32022) or code in _WITHDRAWN_CODES
        self._check("errors.defined-codes", undefined, f"An error has the code {code}.")
        old = code in range(-32019, -31999) and not undefined
        self._check("errors.no-legacy-codes", old, f"An error has the code {code}.")
        if code in stateless.NEW_ERRORS:
            self._judge("errors.data", str(code), None)
            for problem in schemas.error_problems(code, error):
                self._check("errors.data", True, f"In error {code}, {problem.path} {problem.message}.")

    def call(self, message: Json, request: Json | None, asked: Iterable[Json]) -> None:
        """A message from the device. `request` is the one that it came for, if that is known."""
        method = message["method"]
        is_request = "id" in message and not method.startswith("notifications/")
        self._check("mrtr.no-requests", is_request, f"The server sent the request {method}.")
        if is_request:
            return
        if method == "notifications/cancelled":
            self._cancellation(dig(message, "params", "requestId"), asked)
        elif request is not None and request.get("method") == LISTEN:
            self._on_subscription(message, request)
        elif method in FILTERS or method == ACKNOWLEDGED:
            # On a serial line, a tagged one may be for a session that shares the line.
            stray = request is not None or meta_of(message, SUBSCRIPTION) is None
            self._check("subscriptions.filter", stray, f"{method} came outside any subscription.")
        elif method == _LOG:
            levels = [meta_of(each, stateless.LOG_LEVEL) for each in ([request] if request else asked)]
            problem = "A log message came for a request without a logLevel."
            self._check("logging.requested-only", not any(levels), problem)

    def _on_subscription(self, message: Json, listen: Json) -> None:
        method = message["method"]
        if method != ACKNOWLEDGED:
            wanted = dig(listen, "params", "notifications", FILTERS.get(method, ""))
            # An extension that we do not know may have notifications of its own.
            known = method in FILTERS or method in (_LOG, "notifications/progress")
            self._check(
                "subscriptions.filter", known and not wanted, f"{method} came, but was not asked for."
            )
            if not wanted:
                return
            if isinstance(uri := dig(message, "params", "uri"), str) and isinstance(wanted, list):
                foreign = not any(uri.startswith(str(each)) for each in wanted)
                self._check(
                    "subscriptions.filter", foreign, "An update came for a URI that was not asked for."
                )
        tag = meta_of(message, SUBSCRIPTION)
        what = "no subscriptionId" if tag is None else "another subscriptionId than the id of its request"
        wrong = not jsonrpc.same_id(tag, listen["id"])
        self._check("subscriptions.tagged", wrong, f"A notification on a subscription has {what}.")

    def _cancellation(self, named: object, asked: Iterable[Json]) -> None:
        listening = any(each.get("method") == LISTEN and jsonrpc.same_id(each["id"], named) for each in asked)
        problem = "The server cancelled something other than a subscription."
        self._check("cancellation.subscriptions-only", not listening, problem)

    def _check(self, requirement: str, broken: bool, problem: str) -> None:
        self._judge(requirement, problem.rstrip("."), problem if broken else None)
