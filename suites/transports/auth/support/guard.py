"""Finding out whether a device asks for a token, and offering it other ones."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from hil.client.connection import next_id
from hil.client.session import LISTS, ClientSession
from hil.client.tool_policy import NO_SUCH_TOOL
from hil.config.credentials import TokenVariables, bearer_token
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.text import SECRETS
from hil.transports.http.client import Headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json

MARKS = [
    pytest.mark.conformance,
    pytest.mark.mcp_transports("streamable-http"),
    pytest.mark.mcp_firmware("mcp_server:jwt"),
]
OPENING = "the first request"
NO_TOKEN: Headers = {"Authorization": None}
OPEN = (
    "the device asks for no token: add --mcp-header 'Authorization: Bearer TOKEN' if it is meant to, "
    "or use --mcp-firmware mcp_server:jwt"
)


@dataclass(frozen=True)
class Answer:
    """The response to a request with or without a token."""

    status: int | None
    headers: dict[str, str]
    is_error: bool  # it holds a JSON-RPC error

    @property
    def http_ok(self) -> bool:
        return self.status is not None and self.status < 300

    @property
    def served(self) -> bool:
        return self.http_ok and not self.is_error

    def __str__(self) -> str:
        return f"HTTP {self.status}" if self.status else "no HTTP response"


@dataclass(frozen=True)
class Guard:
    """The first request that the device refuses without a token."""

    method: str
    refusal: Answer

    def lets_in(self, answer: Answer) -> bool:
        """A JSON-RPC error comes from behind the guard, unless that is how this guard refuses."""
        return answer.served if self.refusal.http_ok else answer.http_ok


def http_of(mcp: ClientSession) -> HttpTransport:
    assert isinstance(mcp.transport, HttpTransport)
    return mcp.transport


def hidden(token: str) -> str:
    """`token`, which from now on is masked in transcripts, reports and the console."""
    SECRETS.add(token)
    return token


def bearing(context: CheckContext, token: str) -> Headers:
    return {"Authorization": f"Bearer {hidden(token)}"}


def given_token(context: CheckContext) -> str | None:
    """The bearer token that all other checks get in with."""
    headers = context.device.endpoints[context.transport].headers
    values = (value for name, value in headers.items() if name.lower() == "authorization")
    return bearer_token(next(values, ""))


def good_token(context: CheckContext) -> str:
    guard(context)
    return given_token(context) or ""


def further_token(context: CheckContext, kind: str) -> str:
    """A token that only the device's issuer can make. Skips the test if we have none."""
    guard(context)
    tokens = context.once(_further_tokens)
    if kind in tokens:
        return tokens[kind]
    if kind not in TokenVariables.model_fields:
        raise SkipCheck("only the token's issuer can make one like that: use --mcp-firmware mcp_server:jwt")
    if getattr(context.profile.tokens, kind):
        raise SkipCheck(f"the environment variable in the profile's tokens.{kind} is empty: set it")
    raise SkipCheck(f"it needs another token: name its environment variable in a profile, as tokens.{kind}")


def harmless_requests(mcp: ClientSession) -> Iterator[tuple[str, Json | None]]:
    """One for each method that the device should know and that can be sent without changing anything."""
    yield mcp.idle_method, None
    yield from ((method, None) for method, (capability, *_) in LISTS.items() if mcp.declares(capability))
    nothing = {"name": NO_SUCH_TOOL}
    completion = {"ref": {"type": "ref/prompt", **nothing}, "argument": {"name": "a", "value": ""}}
    others: dict[str, tuple[str, Json]] = {
        "tools": ("tools/call", {**nothing, "arguments": {}}),
        "resources": ("resources/read", {"uri": "mcp-hil://no-such-resource"}),
        "prompts": ("prompts/get", nothing),
        "completions": ("completion/complete", completion),
        "tasks": ("tasks/get", {"taskId": "mcp-hil-no-such-task"}),
    }
    yield from (request for capability, request in others.items() if mcp.declares(capability))


def answer_of(mcp: ClientSession, exchange: HttpExchange) -> Answer:
    if exchange.status == 429:
        raise CheckPrevented("the device limits failed attempts (HTTP 429): raise that limit for the test")
    replies = [reply for sent in mcp.history if sent.delivery is exchange for reply in sent.replies]
    return Answer(exchange.status, exchange.headers, any(reply.is_error for reply in replies))


def post(
    mcp: ClientSession, headers: Headers, method: str, params: Json | None = None, target: str | None = None
) -> Answer:
    body = mcp.encode(jsonrpc.request(next_id(), method, params))
    return answer_of(mcp, http_of(mcp).request("POST", body, headers=headers, target=target))


def first_refusal(context: CheckContext, mcp: ClientSession, headers: Headers) -> Answer | None:
    """Of all that we may ask, allowed tools included: a server may protect only a few of them."""
    requests = list(harmless_requests(mcp))
    for tool in mcp.tools() if mcp.declares("tools") else []:
        if mcp.may_call(tool["name"]) and (arguments := context.arguments(tool)) is not None:
            requests.append(("tools/call", {"name": tool["name"], "arguments": arguments}))
    answers = (post(mcp, headers, method, params) for method, params in requests)
    return next((answer for answer in answers if answer.status in (401, 403)), None)


def handshake(context: CheckContext, headers: Headers, target: str | None = None) -> Answer:
    """The answer to a client's first request, on a new connection."""
    mcp = context.open()
    answer = post(mcp, headers, *mcp.opening(), target)
    context.release(mcp)
    return answer


def offer(context: CheckContext, headers: Headers, target: str | None = None) -> Answer:
    """The answer to a request that needs a token, sent with these headers.

    It is sent in a session where that is fair, as some firmware spends a session on each refused initialize.
    """
    method = context.once(_guarded_in_session)
    if method is None:
        return handshake(context, headers, target)
    mcp = context.connect()
    return post(mcp, headers, method, dict(harmless_requests(mcp))[method], target)


def expect_entry(context: CheckContext, headers: Headers, what: str) -> None:
    answer = offer(context, headers)
    assert guard(context).lets_in(answer), f"{what} got {answer}."


def unknown_token_answer(context: CheckContext) -> Answer:
    return offer(context, bearing(context, secrets.token_hex(16)))


def expect_refusal(
    context: CheckContext, headers: Headers, what: str, also: tuple[int | None, ...] = ()
) -> None:
    """A wrong status that any unknown token gets too is left to the check of that."""
    found = guard(context)
    usual = context.once(unknown_token_answer)
    if found.lets_in(usual):
        raise CheckPrevented(blocked_by="auth.invalid-token")
    answer = offer(context, headers)
    assert not found.lets_in(answer), f"{what} is accepted."
    assert answer.status in (401, usual.status, *also), f"{what} got {answer}, not 401."


def guard(context: CheckContext) -> Guard:
    """Skips the test unless the device asks for a bearer token."""
    found = context.once(find_guard)
    if found is None:
        raise SkipCheck(OPEN)
    return found


def find_guard(context: CheckContext) -> Guard | None:
    if not given_token(context):
        return None
    if not (answer := handshake(context, NO_TOKEN)).served:
        return Guard(OPENING, answer)
    return context.once(_first_refusal_in_session)


def _first_refusal_in_session(context: CheckContext) -> Guard | None:
    mcp = context.connect()
    for method, params in harmless_requests(mcp):
        if (answer := post(mcp, NO_TOKEN, method, params)).status in (401, 403):
            return Guard(method, answer)
    return None


def _guarded_in_session(context: CheckContext) -> str | None:
    found = context.once(_first_refusal_in_session)
    return found.method if found else None


def _further_tokens(context: CheckContext) -> dict[str, str]:
    device = context.device
    ours = device.credentials.further_tokens(device.firmware) if device.firmware else {}
    return ours | context.profile.tokens.read()
