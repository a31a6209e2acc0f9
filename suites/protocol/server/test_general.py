"""What holds for every kind of message. The rest of it is in hil/client/rules/conventions.py."""

from typing import Any

import pytest
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from hil.client.finding import Finding
from hil.client.reply import objects
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.probing import fresh_request, probe, was_served
from suites.support.checks import expect_none
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance

# Reserved by the wording of 2025-06-18 and by that of 2025-11-25, and given a meaning by neither.
RESERVED_KEY = "io.modelcontextprotocol.hil/unassigned"
OWN_META = {"_meta": {"com.example/note": "text"}}
EXTRAS = {"an unknown member": {"mcp-hil": True}, "_meta": OWN_META}


@requirement("general.unknown-members")
def test_unknown_members_of_params_are_ignored(mcp: ClientSession) -> None:
    expect_none(
        f"{method} with {what} in its params got {sent.summary}."
        for method in _served_with(mcp, {})
        for what, params in EXTRAS.items()
        if not was_served(sent := probe(mcp, fresh_request(method, params)))
    )


@requirement("general.meta-reserved")
def test_reserved_meta_key_may_hold_anything(mcp: ClientSession) -> None:
    values: Json = {"a number": 7, "null": None, "an object": {"a": []}}
    expect_none(
        f"{method} with {what} under a reserved _meta key got {sent.summary}."
        for method in _served_with(mcp, OWN_META)
        for what, value in values.items()
        if not was_served(sent := probe(mcp, fresh_request(method, {"_meta": {RESERVED_KEY: value}})))
    )


@requirement("general.schemas-valid")
def test_schemas_in_the_servers_requests_are_valid(mcp_context: CheckContext) -> None:
    schemas = [
        (f"{message['method']} from {effect.name}", schema)
        for effect in effects(mcp_context)
        for message in effect.messages
        for schema in _schemas_in(message.get("params"))
    ]
    if not schemas:
        raise SkipCheck("no allowed tool makes the device send a schema: allow one that elicits")
    expect_none(
        Finding(f"The schema in {where} is invalid at {path}.", schema)
        for where, schema in schemas
        if (path := _flaw(schema))
    )


def _served_with(mcp: ClientSession, params: Json) -> list[str]:
    methods = [
        name
        for name in dict.fromkeys((mcp.carrier, *(["tools/list"] if mcp.declares("tools") else [])))
        if was_served(probe(mcp, fresh_request(name, params)))
    ]
    if not methods:
        raise CheckPrevented(blocked_by="general.unknown-members" if params else "jsonrpc.params-optional")
    return methods


def _schemas_in(params: object) -> list[Json]:
    tools = objects(dig(params, "tools"))
    return objects([dig(params, "requestedSchema"), *(tool.get("inputSchema") for tool in tools)])


def _flaw(schema: Json) -> str | None:
    named = isinstance(schema.get("$schema"), str)
    dialect: Any = validator_for(schema, Draft202012Validator) if named else Draft202012Validator
    try:
        dialect.check_schema(schema, format_checker=None)  # patterns are ECMAScript's, not Python's
    except SchemaError as error:
        return error.json_path
    return None
