"""What each request says about its client, and that nothing else counts."""

import contextlib

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from hil.wire.stateless import CAPABILITIES, CLIENT, HEADER_MISMATCH, MISSING_CAPABILITY, VERSION
from suites.protocol.server.stateless.support.basics import (
    codes,
    declared_lists,
    fields_without,
    plain_methods,
    with_params,
)
from suites.protocol.server.support.probing import fresh_request, harmless_call, probe, was_served
from suites.protocol.server.support.slow_calls import questions
from suites.support.checks import expect_none, some
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance

WRONG_TYPES: dict[str, Json] = {
    "a number for its version": {VERSION: 20260728},
    "a string for its capabilities": {CAPABILITIES: "all"},
    "null for its capabilities": {CAPABILITIES: None},
}
HARMLESS: dict[str, Json] = {
    "unknown capabilities": {CAPABILITIES: {"mcp-hil": {}, "extensions": {"com.example/unknown": {}}}},
    "trace context": {
        "traceparent": f"00-{'5a' * 16}-{'c3' * 8}-01",
        "tracestate": "hil=1",
        "baggage": "a=b",
    },
}


@requirement("stateless.no-prior-request")
def test_any_request_can_be_the_first(mcp: ClientSession, mcp_context: CheckContext) -> None:
    requests: dict[str, Json | None] = dict.fromkeys(declared_lists(mcp)[:1])
    with contextlib.suppress(SkipCheck):
        requests["tools/call"] = harmless_call(mcp, mcp_context)
    findings = []
    for method in some(list(requests), "the device declares no tools, resources or prompts"):
        first = probe(new := mcp_context.open(), fresh_request(method, requests[method]))
        mcp_context.release(new)
        if not was_served(first) and was_served(probe(mcp, fresh_request(method, requests[method]))):
            text = f"As the first request on its connection, {method} got {first.summary}."
            findings.append(Finding(text, first))
    expect_none(findings)


@requirement("stateless.required-fields")
def test_request_without_a_required_field_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    over_http, findings = mcp.transport.name == "streamable-http", []
    # What names no version is, to a device of both eras, a request of the older one.
    cases: dict[str, tuple[Json | None, bool]] = {
        "client capabilities": (fields_without(mcp, CAPABILITIES), True)
    }
    if (alone := not mcp_context.has_handshake()) or over_http:
        cases |= {
            "a version": (fields_without(mcp, VERSION), alone),
            "_meta": ({}, alone),
            "params": (None, alone),
        }
    for method in plain_methods(mcp):
        for what, (params, code_is_due) in cases.items():
            mcp.fence()  # leaves fields behind for careless firmware to reuse
            sent = with_params(mcp, method, params)
            # A body with no version also differs from its header.
            apt = (
                {INVALID_PARAMS, HEADER_MISMATCH}
                if over_http and what != "client capabilities"
                else {INVALID_PARAMS}
            )
            if not sent.refused or (code_is_due and not apt & codes(sent)):
                text = f"{method} without {what} got {sent.summary}, not error {INVALID_PARAMS}."
                findings.append(Finding(text, sent))
            elif over_http and code_is_due and sent.delivery.status != 400:
                text = f"{method} without {what} got HTTP {sent.delivery.status}, not 400."
                findings.append(Finding(text, sent))
    expect_none(findings)


@requirement("stateless.field-types")
def test_field_of_the_wrong_type_is_refused(mcp: ClientSession) -> None:
    method = plain_methods(mcp)[-1]
    outcomes = {
        what: probe(mcp, fresh_request(method, {"_meta": meta})) for what, meta in WRONG_TYPES.items()
    }
    if not with_params(mcp, method, fields_without(mcp, CAPABILITIES)).refused:
        raise CheckPrevented(blocked_by="stateless.required-fields")
    expect_none(
        Finding(f"{method} with {what} got {sent.summary}.", sent)
        for what, sent in outcomes.items()
        if not sent.refused
    )


@requirement("stateless.optional-fields")
def test_optional_fields_make_no_difference(mcp: ClientSession) -> None:
    cases = {"no clientInfo": fields_without(mcp, CLIENT)}
    cases |= {what: {"_meta": mcp.request_fields() | meta} for what, meta in HARMLESS.items()}
    expect_none(
        f"{method} with {what} got {sent.summary}."
        for method in plain_methods(mcp)
        if was_served(probe(mcp, fresh_request(method)))
        for what, params in cases.items()
        if not was_served(sent := with_params(mcp, method, params))
    )


@requirement("stateless.missing-capability")
def test_missing_capability_is_named(mcp_context: CheckContext) -> None:
    findings = []
    for effect, reply in _without_capabilities(mcp_context):
        needed = {method.partition("/")[0] for method in questions(effect)}
        named = dig(reply.message, "error", "data", "requiredCapabilities")
        if reply.is_error and reply.error_code != MISSING_CAPABILITY:
            text = f"Without the capability, {effect.name} got {reply.summary}, not {MISSING_CAPABILITY}."
            findings.append(Finding(text, reply))
        elif isinstance(named, dict) and needed.isdisjoint(named):
            text = f"The requiredCapabilities for {effect.name} lack {' and '.join(sorted(needed))}."
            findings.append(Finding(text, reply))
    expect_none(findings)


@requirement("stateless.missing-capability-kind")
def test_missing_capability_is_no_failure_of_the_tool(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(
            f"Without the capability, {effect.name} gives isError, so a client cannot tell what to declare.",
            reply,
        )
        for effect, reply in _without_capabilities(mcp_context)
        if reply.refused and not (reply.is_error or reply.needs_input)
    )


def _without_capabilities(context: CheckContext) -> list[tuple[Effect, Reply]]:
    """Each call that asks for input, made with no capabilities straight after one with all of them."""
    asking = [effect for effect in effects(context) if questions(effect) and effect.succeeded]
    some(asking, "no allowed tool asks the client for input: allow one that does")
    mcp, found = full_client(context), []
    for effect in asking:
        with contextlib.suppress(Violation):
            mcp.call_tool(effect.name, effect.arguments)
        found.append((effect, mcp.call_tool(effect.name, effect.arguments, _meta={CAPABILITIES: {}})))
    return found
