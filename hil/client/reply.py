"""What was sent, and what came back for it."""

import re
from dataclasses import dataclass, field
from typing import Any

from hil.client.finding import Finding
from hil.client.transcript import Entry
from hil.errors import Blocked, Violation
from hil.json_values import as_object
from hil.text import printable
from hil.transports.base import Delivery
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from hil.wire.mcp_headers import NAMED_BY
from hil.wire.stateless import LISTEN, asks_for_input

_WITH_CONTENT = ("tools/call", "resources/read", "prompts/get")
_TELLS_OF_AN_ERROR = re.compile(
    r'\A\s*(error|invalid|failed|missing)\b|"error"\s*:\s*("[^"]|\{|true)|"(ok|success)"\s*:\s*false', re.I
)


@dataclass(frozen=True, repr=False)
class Reply:
    """A JSON-RPC response. Its accessors put up with a wrong shape, which the rules report."""

    message: Json
    method: str | None = None  # of its request, if it has one
    in_array: bool = False
    traffic: list[Entry] = field(default_factory=list, compare=False)  # the exchange that it came in

    def __repr__(self) -> str:
        return printable(jsonrpc.encode(self.message), 300)

    @property
    def id(self) -> Any:
        return self.message.get("id")

    @property
    def is_error(self) -> bool:
        """Whether it is a JSON-RPC error. A tool's own failure is not: see `refused`."""
        return self.message.get("error") is not None

    @property
    def error_code(self) -> int | None:
        """None if the reply is no JSON-RPC error."""
        code = dig(self.message, "error", "code")
        if self.is_error and not jsonrpc.is_integer(code):
            raise Blocked("error.code is missing or not an integer.", requirement="jsonrpc.error-object")
        return None if code is None else int(code)

    @property
    def needs_input(self) -> bool:
        """Whether it ends a round of a request that wants something from the client first."""
        return asks_for_input(self.message.get("result"))

    @property
    def refused(self) -> bool:
        """Whether it is a JSON-RPC error, a tool result with isError, or a request for input left unmet."""
        return self.is_error or self.needs_input or dig(self.message, "result", "isError") in (True, "true")

    @property
    def result(self) -> Json:
        """The result. Fails the test if the reply is a JSON-RPC error."""
        if self.is_error:
            text = f"{self.method or 'The request'} got {self.summary} where a result was due."
            raise Violation(Finding(text, self))
        return as_object(self.message.get("result"))

    @property
    def text(self) -> str:
        """The text items of a tool result, joined by newlines."""
        texts = (item.get("text") for item in objects(self.result.get("content")))
        return "\n".join(text for text in texts if isinstance(text, str))

    @property
    def words(self) -> str:
        """The message of a JSON-RPC error, or else the text of a tool result."""
        return str(dig(self.message, "error", "message")) if self.is_error else self.text

    def acceptance_of(self, tool: str, bad_arguments: str) -> str:
        """The finding for a successful result. The tool may have noticed, and only failed to flag it."""
        unflagged = " Its text reports an error, but isError is not set."
        return (
            f"{tool} accepted {bad_arguments}.{unflagged * bool(_TELLS_OF_AN_ERROR.search(self.text[:1000]))}"
        )

    @property
    def summary(self) -> str:
        """A few words for a finding, free of ids and other things that change from run to run."""
        if self.is_error:
            return f"error {printable(str(dig(self.message, 'error', 'code')), 20)}"
        if self.needs_input:
            return "a request for input"
        return "a result with isError" if self.refused else "a successful result"


def objects(value: object) -> list[Json]:
    """The objects in what ought to be an array of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


@dataclass(eq=False)
class Sent:
    """One payload: a message, a batch or junk."""

    delivery: Delivery
    requests: list[Json]  # its members that have an id and are no responses
    regular: bool  # nothing but well-formed requests, notifications and responses, and no batch
    unanswered: list[Json]
    replies: list[Reply] = field(default_factory=list)
    unreadable: str | None = None  # why what came back for it could not be parsed
    settled: bool = False  # the client has stopped waiting for it
    airtime_before: float | None = None  # the serial line's, when it was sent
    notices: list[Json] = field(default_factory=list)  # the notifications known to be for it
    traffic: list[Entry] = field(default_factory=list)  # its part of the transcript

    @property
    def subject(self) -> str | None:
        """For a well-formed request, its method and the tool, prompt or resource that it names."""
        if not (self.regular and self.requests):
            return None
        method = self.requests[0]["method"]
        name = dig(self.requests[0], "params", NAMED_BY.get(method, ""))
        return f"{method} {name}" if method in _WITH_CONTENT and isinstance(name, str) else str(method)

    @property
    def is_subscription(self) -> bool:
        return self.regular and any(request.get("method") == LISTEN for request in self.requests)

    @property
    def refused(self) -> bool:
        """Whether the device said no, with JSON-RPC errors alone or through the transport."""
        if self.replies:
            return all(reply.is_error for reply in self.replies)
        return self.delivery.refusal is not None

    @property
    def summary(self) -> str:
        return ", ".join(reply.summary for reply in self.replies) or f"no reply ({self.delivery.describe()})"
