"""The order of a session, its start after a boot, and timeouts."""

import contextlib

import pytest

from hil.client.finding import Finding
from hil.client.session import LISTS, ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INTERNAL_ERROR, dig, same_id
from suites.protocol.server.support.probing import (
    answered_list,
    before_handshake,
    expect_served,
    expect_served_or_refused,
    fresh_request,
    harmless_call,
    probe,
    was_served,
)
from suites.support.checks import expect_none
from suites.support.full_client import full_client
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance

SERVER_REQUESTS = ("roots/list", "sampling/createMessage", "elicitation/create")


@requirement("lifecycle.quiet-until-initialized")
def test_server_asks_nothing_before_initialized(mcp_context: CheckContext) -> None:
    mcp = before_handshake(mcp_context)
    mcp.initialize(mcp_context.revision, {"roots": {}, "sampling": {}, "elicitation": {}}, confirm=False)
    mcp.listen()
    probe(mcp, fresh_request(mcp.idle_method))
    asked = {message["method"]: message for message in mcp.calls if "id" in message}
    expect_none(
        Finding(f"{method} was sent before notifications/initialized.", asked[method])
        for method in sorted(asked)
        if method != "ping" and not method.startswith("notifications/")
    )


@requirement("lifecycle.early-ping")
def test_early_ping_is_answered(mcp_context: CheckContext) -> None:
    if not was_served(probe(later := mcp_context.connect(), fresh_request("ping"))):
        raise CheckPrevented(blocked_by="ping.empty-result")
    mcp_context.release(later)
    mcp = before_handshake(mcp_context)
    first = probe(mcp, fresh_request("ping"))
    mcp.initialize(mcp_context.revision, confirm=False)
    second = probe(mcp, fresh_request("ping"))
    mcp.notify("notifications/initialized")
    expect_served(second, "A ping between initialize and notifications/initialized")
    if first.delivery.refusal is None:  # a transport may insist on a session
        expect_served(first, "A ping before initialize")


@requirement("lifecycle.early-request")
def test_early_request_is_served_or_refused(mcp_context: CheckContext) -> None:
    method = answered_list(mcp_context)
    mcp = before_handshake(mcp_context)
    expect_served_or_refused(probe(mcp, fresh_request(method)), f"{method} before initialize")
    reply = mcp.initialize(mcp_context.revision, confirm=False)
    assert not reply.is_error, f"After an early request, initialize got {reply.summary}."
    sent = probe(mcp, fresh_request(method))
    expect_served_or_refused(sent, f"{method} before notifications/initialized")


@requirement("lifecycle.second-initialize")
def test_second_initialize_leaves_the_server_usable(mcp: ClientSession, mcp_context: CheckContext) -> None:
    sent = probe(mcp, fresh_request("initialize", initialize_params(mcp.revision)))
    expect_served_or_refused(sent, "A second initialize")
    if sent.refused:
        mcp.fence()
    mcp_context.release(mcp)  # one that was served may have replaced the session
    mcp_context.connect().fence()


@requirement("lifecycle.cold-boot")
def test_first_conversation_after_a_boot_works(mcp_context: CheckContext) -> None:
    mcp_context.reset()
    mcp = mcp_context.connect()
    steps: dict[str, object] = {mcp.idle_method: None}
    steps |= {method: None for method, (capability, *_) in LISTS.items() if mcp.declares(capability)}
    with contextlib.suppress(SkipCheck):
        steps = {"tools/call": harmless_call(mcp, mcp_context), **steps}
    cold = {method: probe(mcp, fresh_request(method, params)) for method, params in steps.items()}
    expect_none(
        Finding(f"The first {method} after a boot got {sent.summary}, but the second worked.", sent)
        for method, sent in cold.items()
        if not was_served(sent) and was_served(probe(mcp, fresh_request(method, steps[method])))
    )


@requirement("lifecycle.timeout-cancels")
def test_server_cancels_a_request_that_it_gives_up_on(mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    asking = [
        (e, name) for e in effects(mcp_context) for name in SERVER_REQUESTS if e.succeeded and e.sent(name)
    ]
    if not asking:
        raise SkipCheck("no allowed tool makes the device ask the client something: allow one that does")
    effect, method = asking[0]
    mcp = full_client(mcp_context)
    mcp.handlers[method] = lambda _: None
    mcp.listen()
    call = mcp.start("tools/call", {"name": effect.name, "arguments": effect.arguments})
    mcp.wait(lambda: call.replies or call.delivery.finished, 2 * mcp_context.settings.timeout)
    ignored = [request["id"] for request in mcp.received(method) if "id" in request]
    if not (ignored and call.replies and call.replies[0].refused):
        for request_id in ignored:  # so that the device is not left waiting
            probe(
                mcp, {"jsonrpc": "2.0", "id": request_id, "error": {"code": INTERNAL_ERROR, "message": "No"}}
            )
        raise SkipCheck(f"the device did not give up on {method} within twice --mcp-timeout")

    def cancelled() -> bool:
        notices = mcp.received("notifications/cancelled")
        return any(same_id(dig(notice, "params", "requestId"), ignored[0]) for notice in notices)

    assert mcp.wait(cancelled, mcp.quiet_period), f"The server gave up on {method} without cancelling it."
