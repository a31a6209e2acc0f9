"""What event streams carry, and how they begin and end."""

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.wire.jsonrpc import Json
from suites.support.checks import expect, expect_none, some
from suites.support.listening import carried, framing_problems, holds_message
from suites.support.tool_survey import PROGRESS
from suites.transports.streamable_http.support.exchanges import RAW_POSTS, STREAMABLE, get_stream, post
from suites.transports.streamable_http.support.watching import (
    Post,
    has_response,
    messages,
    progress_token,
    watched,
)

pytestmark = STREAMABLE

NO_STREAM = "the device opened no event stream"
NO_PROGRESS = "no allowed tool reports progress: allow one that does"


def _posts(context: CheckContext) -> list[Post]:
    return some(watched(context).posts, "the device answered no POST with an event stream")


def _gets(context: CheckContext) -> list[HttpExchange]:
    return some(watched(context).gets, "the device opens no GET stream")


def _progress_tokens(stream: HttpExchange) -> list[object]:
    return [progress_token(each.get("params")) for each in messages(stream) if each.get("method") == PROGRESS]


@requirement("stream.does-not-block")
@RAW_POSTS
def test_request_is_served_while_a_stream_is_open(mcp: ClientSession) -> None:
    with mcp.transport.endpoint.capacity.exceeded():
        get_stream(mcp)
        answer = post(mcp)
    assert answer.served, f"While a GET stream was open, a request got {answer}."


@requirement("stream.framing")
def test_streams_are_well_framed(mcp_context: CheckContext) -> None:
    streams = some(watched(mcp_context).streams, NO_STREAM)
    expect_none(problem for stream in streams for problem in framing_problems(stream))


@requirement("stream.event-type")
def test_messages_come_in_message_events(mcp_context: CheckContext) -> None:
    events = [event for stream in watched(mcp_context).streams for event in stream.events]
    with_messages = [event for event in events if holds_message(event)]
    expect_none(
        Finding(f"A message came in an event of type {event.type!r}, which clients skip.", *carried(event))
        for event in some(with_messages, "no event stream carried a message")
        if event.type != "message"
    )


@requirement("stream.carries-response")
def test_post_stream_brings_the_response(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"The stream for {each.request['method']} never brought its response.", each)
        for each in _posts(mcp_context)
        if not has_response(each.last) and not any(framing_problems(each.last))
    )


def _interrupted(context: CheckContext) -> list[HttpExchange]:
    """The streams whose response came only after resuming."""
    return [
        each.stream for each in _posts(context) if has_response(each.last) and not has_response(each.stream)
    ]


@requirement("stream.open-until-response")
def test_post_stream_stays_open_until_the_response(mcp_context: CheckContext) -> None:
    assert not _interrupted(mcp_context), "The stream of a POST was closed before its response."


@requirement("stream.retry-before-close")
def test_retry_comes_before_an_early_close(mcp_context: CheckContext) -> None:
    told = all(any(e.retry_ms is not None for e in stream.events) for stream in _interrupted(mcp_context))
    assert told, "The stream of a POST was closed before its response, with no retry field."


@requirement("stream.closed-after-response")
def test_post_stream_ends_after_the_response(mcp_context: CheckContext) -> None:
    for each in _posts(mcp_context):
        expect(not each.lingered, "The stream of a POST stayed open after its response.", each)


@requirement("stream.primed")
def test_post_stream_starts_with_a_priming_event(mcp_context: CheckContext) -> None:
    for each in _posts(mcp_context):
        first = next((event for event in each.stream.events if event.id or event.data), None)
        primed = first is not None and not (first.data or b"").strip()
        expect(
            primed, "The stream of a POST does not start with an event that has an id and empty data.", each
        )


@requirement("stream.post-related")
def test_progress_comes_on_the_stream_of_its_request(mcp_context: CheckContext) -> None:
    reports = [(each.token, token) for each in _posts(mcp_context) for token in _progress_tokens(each.stream)]
    ours = watched(mcp_context).tokens
    strayed = any(token != own and token in ours for own, token in some(reports, NO_PROGRESS))
    assert not strayed, "Progress for one request came on the stream of another."


@requirement("stream.get-unrelated")
def test_progress_stays_off_get_streams(mcp_context: CheckContext) -> None:
    watch = watched(mcp_context)
    tokens = [token for stream in _gets(mcp_context) for token in _progress_tokens(stream)]
    some([effect for effect in watch.called if effect.sent(PROGRESS)], NO_PROGRESS)
    strayed = any(token in watch.tokens for token in tokens)
    assert not strayed, "Progress for a running request came on the GET stream."


@requirement("stream.get-no-responses")
def test_get_streams_carry_no_responses(mcp_context: CheckContext) -> None:
    for stream in _gets(mcp_context):
        expect(not has_response(stream), "A response came on a GET stream.", *messages(stream)[:4])


@requirement("stream.no-broadcast")
def test_message_is_sent_on_one_stream(mcp_context: CheckContext) -> None:
    watch = watched(mcp_context)
    on_gets = [messages(stream) for stream in _gets(mcp_context)]
    on_posts = [message for each in watch.posts for message in messages(each.stream)]
    with_one_stream = [message for effect in watch.called for message in effect.messages]

    def copied(message: Json) -> bool:
        counts = [each.count(message) for each in on_gets]
        if message in on_posts:
            return any(counts)
        # A tool may send equal notifications, and a server may take the streams in turn.
        return len(counts) == 2 and counts[0] == counts[1] and sum(counts) > with_one_stream.count(message)

    sent = [message for stream in watch.streams for message in messages(stream) if "method" in message]
    expect_none(
        Finding(f"{message['method']} was sent on more than one stream.", message)
        for message in some(sent, "no allowed tool makes the device send a message: allow one that does")
        if copied(message)
    )
