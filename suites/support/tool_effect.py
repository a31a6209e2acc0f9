"""One call of one tool, with all that came of it."""

import time
from dataclasses import dataclass, field

from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.client.transcript import Entry
from hil.errors import Violation
from hil.transports.http.exchange import HttpExchange
from hil.wire.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, Json, dig

_BAD_REQUEST = (INVALID_REQUEST, INVALID_PARAMS)


@dataclass(eq=False)
class Effect:
    """One call of one tool."""

    tool: Json
    arguments: Json
    reply: Reply | None = None
    failure: str | None = None  # why there is no reply
    broke: str | None = None  # the rule that made its reply unreadable
    dropped: bool = False  # its event stream ended in good order, with no reply
    traffic: list[Entry] = field(default_factory=list)
    seconds: float = 0.0
    messages: list[Json] = field(default_factory=list)  # the notifications and requests that came with it
    causes: set[str] = field(default_factory=set)  # the methods that calling it again brings again
    changed_lists: list[str] = field(default_factory=list)  # of those declared with listChanged, by method
    unheard: str | None = None  # the broken requirement that may have kept an announcement from us
    started: float = 0.0
    ended: float = 0.0  # when we stopped gathering its messages

    @property
    def name(self) -> str:
        return str(self.tool["name"])

    @property
    def succeeded(self) -> bool:
        return self.reply is not None and not self.reply.refused

    def sent(self, method: str) -> list[Json]:
        return [message for message in self.messages if message["method"] == method]


def attempt(mcp: ClientSession, tool: Json, arguments: Json) -> Effect:
    """Calls a tool and gathers what came up to one round trip later. An unanswered call is cancelled."""
    effect = Effect(tool, arguments, started=time.monotonic())
    mcp.take_calls()
    params = {"name": effect.name, "arguments": arguments}
    sent = mcp.start("tools/call", params | {"_meta": {"progressToken": effect.name}})
    try:
        reply = mcp.reply_to(sent)
        if dig(reply.message, "error", "code") in _BAD_REQUEST and not mcp.calls:  # the token may be why
            reply = mcp.reply_to(sent := mcp.start("tools/call", params))
        effect.reply, effect.seconds = reply, time.monotonic() - effect.started
        mcp.fence()
    except Violation as error:
        effect.failure, effect.broke = error.findings[0], error.requirement
        if effect.reply is None:
            effect.seconds = time.monotonic() - effect.started
        if not sent.replies:
            if isinstance(stream := sent.delivery, HttpExchange):
                effect.dropped = stream.is_stream and stream.finished and not stream.failure
            mcp.cancel(sent)
    effect.messages, effect.traffic, effect.ended = mcp.take_calls(), sent.traffic, time.monotonic()
    return effect
