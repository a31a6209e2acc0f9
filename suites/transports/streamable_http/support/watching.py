"""One session that makes the device use its streams. Stream slots are few, so the checks share it."""

import contextlib
from dataclasses import dataclass, field

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.client.transcript import Entry
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.transports.http.exchange import HttpExchange
from hil.wire.jsonrpc import Json, dig
from suites.support.full_client import ask_for_notifications, full_client
from suites.support.listening import carried
from suites.support.tool_effect import Effect
from suites.support.tool_survey import PROGRESS, SLOW_S, await_late_messages, effects
from suites.transports.streamable_http.support.exchanges import leave, pause, streamable, succeeded

DELIVERY_LAG_S = 0.12  # firmware may empty a stream's queue on a timer
_STREAM_END_S = 2.0


@dataclass
class Post:
    """A request that was answered with an event stream."""

    request: Json
    stream: HttpExchange
    last: HttpExchange  # the same, or the GET that resumed it
    lingered: bool  # it stayed open after the response
    traffic: list[Entry]

    @property
    def token(self) -> object:
        return progress_token(self.request.get("params", {}).get("_meta"))


@dataclass
class Watch:
    """The streams of one session, and the calls that filled them."""

    called: list[Effect] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    posts: list[Post] = field(default_factory=list)
    gets: list[HttpExchange] = field(default_factory=list)  # or the subscription that took their place
    replays: list[tuple[HttpExchange, HttpExchange]] = field(default_factory=list)  # original, replay
    responses: list[Sent] = field(default_factory=list)  # our answers to the device's requests

    @property
    def streams(self) -> list[HttpExchange]:
        return [*self.gets, *(post.stream for post in self.posts)]


def watched(context: CheckContext) -> Watch:
    return context.once(_watch)


def messages(stream: HttpExchange) -> list[Json]:
    return [message for event in stream.events for message in carried(event)]


def has_response(stream: HttpExchange) -> bool:
    return any("result" in message or "error" in message for message in messages(stream))


def progress_token(holder: object) -> object:
    return dig(holder, "progressToken")


def calls_that_send(context: CheckContext) -> list[Effect]:
    """For each method that some allowed tool makes the device send, the quickest such call."""
    slowest_first = sorted(_answered(context), key=lambda effect: effect.seconds, reverse=True)
    quickest = {method: effect for effect in slowest_first for method in sorted(effect.causes)}
    return list(dict.fromkeys(quickest.values()))


def notifying(context: CheckContext, streams: list[HttpExchange]) -> list[Effect]:
    """The calls that make the device write a notification to such a stream."""
    methods = [message.get("method") for stream in streams for message in messages(stream)]
    calls = {effect.name: effect for effect in watched(context).called if not asks_client(effect)}
    return [effect for effect in calls.values() if any(each["method"] in methods for each in effect.messages)]


def asks_client(effect: Effect) -> bool:
    return any("id" in message for message in effect.messages)


def start_call(mcp: ClientSession, effect: Effect, token: str) -> Sent:
    params = {"name": effect.name, "arguments": effect.arguments, "_meta": {"progressToken": token}}
    return mcp.start("tools/call", params)


def _tried(context: CheckContext) -> list[Effect]:
    try:
        return effects(context)
    except (SkipCheck, Violation):
        return []


def _answered(context: CheckContext) -> list[Effect]:
    return [effect for effect in _tried(context) if effect.reply is not None]


def _watch(context: CheckContext) -> Watch:
    watch, calls = Watch(), calls_that_send(context)
    calls += [effect for effect in _tried(context) if effect.dropped and effect not in calls][:1]
    mcp = full_client(context)
    transport = streamable(mcp)
    if ask_for_notifications(mcp) and transport.stream is not None:
        both = (transport.stream, transport.open_stream())
        watch.gets = [stream for stream in both if succeeded(stream) and stream.is_stream]
    subscriptions = [sent.delivery for sent in mcp.history if sent.is_subscription][-1:]
    watch.gets += [each for each in subscriptions if isinstance(each, HttpExchange) and each.is_stream]
    _follow(mcp, watch, mcp.start(mcp.idle_method))
    for effect in calls:
        # Two at once give progress a wrong stream to go to.
        together = [effect] * (2 if effect.sent(PROGRESS) else 1)
        tokens = [f"call-{len(watch.tokens) + index}" for index in range(len(together))]
        watch.called += together
        watch.tokens += tokens
        _follow(mcp, watch, *(start_call(mcp, effect, token) for token in tokens))
    if watch.gets and not any(map(messages, watch.gets)):
        # A tool whose messages no client can read looks like one that sends none.
        for effect in _answered(context):
            if effect not in calls and effect.seconds < SLOW_S:
                watch.called.append(effect)
                _follow(mcp, watch, start_call(mcp, effect, effect.name))
    _follow(mcp, watch, mcp.start(mcp.idle_method))
    with contextlib.suppress(SkipCheck, Violation):
        await_late_messages(context, mcp)
    pause(mcp, DELIVERY_LAG_S)
    mcp.wait(lambda: not any(get.event_parser.pending_bytes for get in watch.gets), mcp.quiet_period)
    if not mcp.stateless:
        _collect_responses(mcp, watch)
        _replay(mcp, watch)
    context.release(mcp)
    return watch


def _follow(mcp: ClientSession, watch: Watch, *started: Sent) -> None:
    for sent, stream in [(sent, sent.delivery) for sent in started]:
        with contextlib.suppress(Violation):
            mcp.reply_to(sent, grace=False)
        assert isinstance(stream, HttpExchange)
        assert isinstance(sent.delivery, HttpExchange)
        if stream.is_stream and succeeded(stream):
            patience = 0 if any(post.lingered for post in watch.posts) else _STREAM_END_S
            lingered = has_response(stream) and not _ends(mcp, stream, patience)
            watch.posts.append(Post(sent.requests[0], stream, sent.delivery, lingered, sent.traffic))


def _ends(mcp: ClientSession, stream: HttpExchange, patience: float) -> bool:
    return mcp.transport.wait(lambda: stream.finished, patience)


def _collect_responses(mcp: ClientSession, watch: Watch) -> None:
    watch.responses = [sent for sent in mcp.history[2:] if not sent.requests and sent.delivery.status]


def _event_ids(stream: HttpExchange) -> list[bytes]:
    return [event.id for event in stream.events if event.id]


def _replay(mcp: ClientSession, watch: Watch) -> None:
    """Goes back to an early event on one stream of each kind."""
    for get in watch.gets:
        leave(mcp, get)
    answered = [post.stream for post in watch.posts if has_response(post.stream)]
    # A device keeps few finished streams, so take the latest that has an event between its first and last.
    latest = max(reversed(answered), key=lambda stream: min(len(_event_ids(stream)), 3), default=None)
    busiest = max(filter(_event_ids, watch.gets), key=lambda stream: len(stream.events), default=None)
    for original in filter(None, [latest, busiest]):
        if ids := _event_ids(original):
            replay = streamable(mcp).replay(ids[1] if len(ids) > 2 else ids[0])
            _ends(mcp, replay, DELIVERY_LAG_S)
            leave(mcp, replay)
            if succeeded(replay) and replay.is_stream:
                watch.replays.append((original, replay))
