"""Sending what a well-behaved client would not, and judging what comes of it."""

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import LISTS, ClientSession, initialize_params
from hil.client.tool_policy import is_marked_read_only
from hil.device.context import UNANSWERED, CheckContext
from hil.errors import Blocked, CheckPrevented, NoReply, SkipCheck
from hil.transports.http.transport import HttpTransport
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from suites.support.checks import expect, some

NO_SUCH_METHOD = "mcp-hil/no-such-method"
_LINE_TRANSPORTS = ("stdio", "uart")
_MAX_CONTROLS = 5


def fresh_request(method: str, params: object = None) -> Json:
    return jsonrpc.request(next_id(), method, params)


def spelled(mcp: ClientSession, template: bytes) -> bytes:
    """The template, with a fresh id for <id> and a method that has no effect for <idle>.

    Where the revision wants fields in every request's _meta, they are put in.
    """
    idle = mcp.carrier.encode() if b"<idle>" in template.lower() else b""
    text = (
        template.replace(b"<id>", b"%d" % next_id()).replace(b"<idle>", idle).replace(b"<IDLE>", idle.upper())
    )
    if not (fields := jsonrpc.encode(mcp.request_fields())[1:-1]):
        return text
    if b'"params"' in text:
        return text.replace(b'"_meta":{', b'"_meta":{%b,' % fields, 1)
    return text.replace(b'"id"', b'"params":{"_meta":{%b}},"id"' % fields, 1)


def with_param(value: bytes) -> bytes:
    """The template of a request that carries this text where any JSON value is legal."""
    return b'{"jsonrpc":"2.0","id":<id>,"method":"<idle>","params":{"_meta":{"note":%b}}}' % value


def probe(mcp: ClientSession, message: object) -> Sent:
    """As `mcp.probe`, but bytes are a template, and an answer that cannot be read is left to its rule."""
    latest = next(reversed(mcp.history), None)
    if latest and not (mcp.transport.finishes_deliveries or latest.requests or latest.settled):
        mcp.fence()  # or an error without an id could be taken for an answer to that notification
    sent = mcp.send(spelled(mcp, message) if isinstance(message, bytes) else message)
    if isinstance(mcp.transport, HttpTransport) and not sent.regular:
        mcp.transport.client.prepare_connection()
    try:
        mcp.settle(sent)
    except NoReply:  # to the request that followed it
        if sent.regular:
            raise
        finding = Finding("After a malformed message, the next request was not served.")
        mcp.fence()  # a device that has stopped altogether is this check's to report
        raise Blocked(finding, requirement="transport.recovers") from None
    if sent.unreadable and not sent.replies:
        raise Blocked(Finding(f"Not valid JSON: {sent.unreadable}.", sent), requirement="jsonrpc.valid-json")
    return sent


def before_handshake(context: CheckContext) -> ClientSession:
    """A connection that is ready for initialize. Skips the test on a serial line that allows only one."""
    if context.device.endpoints[context.transport].line and not context.once(_initializes_again):
        raise SkipCheck("it needs a new handshake, and the device allows only one on this line")
    return context.open()


def answered_list(context: CheckContext) -> str:
    """A method with no effect that gets a reply in a session, and that is not ping, which needs none."""
    if (method := context.once(_find_answered_list)) is None:
        raise CheckPrevented(blocked_by=UNANSWERED)
    return method


def harmless_call(mcp: ClientSession, context: CheckContext) -> Json:
    """The params of a call to an allowed tool, a read-only one if there is any."""
    return _calls(mcp, context)[0]


def working_call(mcp: ClientSession, context: CheckContext) -> Json:
    """As `harmless_call`, for a control: one that has just succeeded, if any of the first few does."""
    calls = _calls(mcp, context)[:_MAX_CONTROLS]
    for call in calls if len(calls) > 1 else ():
        if any(not reply.refused for reply in probe(mcp, fresh_request("tools/call", call)).replies):
            return call
    return calls[0]


def _calls(mcp: ClientSession, context: CheckContext) -> list[Json]:
    calls = [
        {"name": tool["name"], "arguments": arguments}
        for tool in sorted(mcp.allowed_tools(), key=lambda tool: not is_marked_read_only(tool))
        if dig(tool, "execution", "taskSupport") != "required"
        if (arguments := context.arguments(tool)) is not None
    ]
    return some(calls, "no allowed tool has arguments that we can build: give some in the profile's hints")


def was_served(sent: Sent) -> bool:
    return any(not reply.is_error for reply in sent.replies)


def takes_meta(mcp: ClientSession) -> bool:
    """The control for a request that carries something in its _meta."""
    return was_served(probe(mcp, with_param(b'"a"')))


def require_params(mcp: ClientSession) -> None:
    """The control for a request that has any params."""
    if not was_served(probe(mcp, fresh_request(mcp.carrier, {}))):
        raise CheckPrevented(blocked_by="jsonrpc.params-optional")


def expect_served(sent: Sent, what: str) -> None:
    expect(was_served(sent), f"{what} got {sent.summary}.", sent)


def expect_refused(sent: Sent, what: str) -> None:
    expect(sent.refused, f"{what} got {sent.summary} where an error was due.", sent)


def expect_served_or_refused(sent: Sent, what: str) -> None:
    finding = f"{what} was neither served nor refused: {sent.delivery.describe()}."
    expect(sent.replies or sent.refused, finding, sent)


def expect_usable_after(sent: Sent, mcp: ClientSession, context: CheckContext) -> ClientSession:
    """The session to go on with: on some firmware, a refusal ends it with the connection."""
    if sent.delivery.refusal and mcp.settle(mcp.start(mcp.idle_method)).delivery.status == 404:
        context.release(mcp)
        mcp = context.connect()
    mcp.fence()
    return mcp


def skip_on_a_line(context: CheckContext, why: str) -> None:
    if context.transport in _LINE_TRANSPORTS:
        raise SkipCheck(f"on {context.transport}, {why}")


def _initializes_again(context: CheckContext) -> bool:
    mcp = context.open()
    sent = probe(mcp, fresh_request("initialize", initialize_params(context.revision)))
    context.release(mcp)
    return was_served(sent)


def _find_answered_list(context: CheckContext) -> str | None:
    mcp = context.connect()
    methods = sorted(LISTS, key=lambda method: not mcp.declares(LISTS[method][0]))
    found = next((method for method in methods if mcp.probe(fresh_request(method)).replies), None)
    context.release(mcp)
    return found
