"""The headers of 2026-07-28 that repeat parts of the body."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.client.tool_policy import NO_SUCH_TOOL
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.http.client import Headers
from hil.transports.streamable_http import VERSION_HEADER
from hil.wire import jsonrpc, mcp_headers
from hil.wire.jsonrpc import Json, dig
from hil.wire.mcp_headers import MARK, METHOD_HEADER, NAME_HEADER, NAMED_BY, in_base64
from hil.wire.stateless import DISCOVER, HEADER_MISMATCH, UNSUPPORTED_VERSION, VERSION
from suites.protocol.server.stateless.support.basics import plain_methods
from suites.protocol.server.support.leaks import names_a_secret
from suites.protocol.server.support.probing import harmless_call
from suites.protocol.server.support.reading import readable_uri
from suites.support.checks import expect_none, some
from suites.support.durations import briefest
from suites.transports.streamable_http.support.exchanges import STREAMABLE, Answer, post

pytestmark = STREAMABLE

NO_NAMES = "the device has no allowed tool, no resource and no prompt"
NO_MARKS = f"no allowed tool has an argument with {MARK}"
EXAMPLES = {"string": "a", "integer": 1, "boolean": True}


@requirement("headers.required")
def test_request_without_a_header_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    for method in plain_methods(mcp):
        expect_none(_unless_mismatch(mcp, method, None, {f"no {METHOD_HEADER}": {METHOD_HEADER: None}}))
        if not mcp_context.has_handshake():
            expect_none(_unless_mismatch(mcp, method, None, {f"no {VERSION_HEADER}": {VERSION_HEADER: None}}))
        elif method == DISCOVER:  # it may be taken for a request of 2025-03-26, which has no such method
            served = _post(mcp, method, None, {VERSION_HEADER: None}).served
            assert not served, f"{method} with no {VERSION_HEADER} is served."
    expect_none(
        finding
        for method, params in _named_requests(mcp, mcp_context).items()
        for finding in _unless_mismatch(mcp, method, params, {f"no {NAME_HEADER}": {NAME_HEADER: None}})
    )


@requirement("headers.match")
def test_header_that_differs_from_the_body_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    findings: list[str] = []
    for method in plain_methods(mcp):
        others = {"another": "prompts/list", "upper case": method.upper(), "a longer": f"{method}x"}
        cases = {
            f"{what} {METHOD_HEADER}": {METHOD_HEADER: other}
            for what, other in others.items()
            if other != method
        }
        findings += _unless_mismatch(mcp, method, None, cases)
        answer = _post(mcp, method, {"_meta": {VERSION: "2999-01-01"}}, {VERSION_HEADER: mcp.revision})
        # One of two different versions has to be one that the device does not speak.
        if not _is_mismatch(answer) and not (answer.reply and answer.reply.error_code == UNSUPPORTED_VERSION):
            findings.append(Finding(f"{method} whose body has another version than its header got {answer}."))
        if (answer := _post(mcp, method, None, {VERSION_HEADER: "2999-01-01"})).exchange.status != 400:
            findings.append(Finding(f"{method} whose header has another version than its body got {answer}."))
    for method, params in _named_requests(mcp, mcp_context).items():
        name = params[NAMED_BY[method]]
        wrong = {"another": NO_SUCH_TOOL, "a longer": mcp_headers.header_value(f"{name}_hil")}
        findings += _unless_mismatch(
            mcp, method, params, {f"{k} {NAME_HEADER}": {NAME_HEADER: v} for k, v in wrong.items()}
        )
    expect_none(findings)


@requirement("headers.base64")
def test_name_in_base64_is_decoded(mcp: ClientSession, mcp_context: CheckContext) -> None:
    named, findings = _named_requests(mcp, mcp_context), list[str]()
    for method in some(list(named), NO_NAMES):
        params = named[method]
        if _is_mismatch(_post(mcp, method, params, {NAME_HEADER: in_base64(params[NAMED_BY[method]])})):
            findings.append(Finding(f"{method} with its {NAME_HEADER} in base64 is refused as a mismatch."))
        elif _is_mismatch(_post(mcp, method, params, {NAME_HEADER: NO_SUCH_TOOL})):  # or it compares nothing
            cases = {"another name in base64": in_base64(NO_SUCH_TOOL), "broken base64": "=?base64?!?="}
            findings += _unless_mismatch(mcp, method, params, {k: {NAME_HEADER: v} for k, v in cases.items()})
    expect_none(findings)


@requirement("headers.base64")
def test_argument_in_base64_is_decoded(mcp: ClientSession, mcp_context: CheckContext) -> None:
    texts = [each for each in _marked(mcp, mcp_context) if isinstance(each[2], str)]
    expect_none(
        f"{params['name']} with its {header} in base64 is refused as a mismatch."
        for params, header, value in some(texts, f"{NO_MARKS} that is a string")
        if _is_mismatch(_post(mcp, "tools/call", params, {header: in_base64(value)}))
    )


@requirement("headers.params-checked")
def test_argument_and_its_header_must_agree(mcp: ClientSession, mcp_context: CheckContext) -> None:
    findings: list[str] = []
    for params, header, value in _marked(mcp, mcp_context):
        other = not value if isinstance(value, bool) else f"{value}x" if isinstance(value, str) else value + 1
        cases: dict[str, Headers] = {
            f"no {header}": {header: None},
            f"another {header}": {header: mcp_headers.header_value(other)},
            f"broken base64 in {header}": {header: "=?base64?!?="},
        }
        findings += _unless_mismatch(mcp, "tools/call", params, cases)
    expect_none(findings)


@requirement("headers.params-optional")
def test_absent_argument_needs_no_header(mcp: ClientSession, mcp_context: CheckContext) -> None:
    findings = []
    for params, header, _ in _marked(mcp, mcp_context):
        *parents, name = mcp.transport.endpoint.marks[params["name"]][header]
        for what in ("null", "absent"):
            changed = copy.deepcopy(params)
            dig(changed, "arguments", *parents)[name] = None
            if what == "absent":
                del dig(changed, "arguments", *parents)[name]
            if _is_mismatch(_post(mcp, "tools/call", changed, {})):
                findings.append(Finding(f"{params['name']} wants {header} though its argument is {what}."))
    expect_none(findings)


@requirement("headers.params-numeric")
def test_integer_is_compared_as_a_number(mcp: ClientSession, mcp_context: CheckContext) -> None:
    integers = [each for each in _marked(mcp, mcp_context) if type(each[2]) is int]
    expect_none(
        f"{params['name']} takes {value}.0 in {header} for another number than {value}."
        for params, header, value in some(integers, f"{NO_MARKS} that is an integer")
        if _is_mismatch(_post(mcp, "tools/call", params, {header: f"{value}.0"}))
    )


@requirement("headers.marks-valid")
def test_marks_are_valid(mcp: ClientSession) -> None:
    marked = [tool for tool in mcp.tools() if _count_marks(tool.get("inputSchema"))]
    expect_none(
        Finding(f"In {tool['name']}, an {MARK} {flaw}, so clients drop the tool.", tool)
        for tool in some(marked, f"no tool has an argument with {MARK}")
        for flaw in _flaws(tool["inputSchema"])
    )


@requirement("headers.marks-no-secrets")
def test_no_secret_is_marked(mcp: ClientSession) -> None:
    marked = [
        (tool["name"], path[-1]) for tool in mcp.tools() for path in mcp_headers.marks_of(tool).values()
    ]
    expect_none(
        f"{tool} has its argument {argument} repeated in a header."
        for tool, argument in some(marked, f"no tool has an argument with {MARK}")
        if names_a_secret(argument)
    )


def _post(mcp: ClientSession, method: str, params: Json | None, headers: Headers) -> Answer:
    return post(mcp, headers, mcp.encode(jsonrpc.request(next_id(), method, params)))


def _is_mismatch(answer: Answer) -> bool:
    """A rule looks at the status that the error comes with."""
    return answer.reply is not None and answer.reply.error_code == HEADER_MISMATCH


def _unless_mismatch(
    mcp: ClientSession, method: str, params: Json | None, cases: Mapping[str, Headers]
) -> Iterator[str]:
    for what, headers in cases.items():
        if not _is_mismatch(answer := _post(mcp, method, params, headers)):
            yield Finding(f"{method} with {what} got {answer}, not error {HEADER_MISMATCH}.", answer)
            return


def _named_requests(mcp: ClientSession, context: CheckContext) -> dict[str, Json]:
    found: dict[str, Json] = {}
    with contextlib.suppress(SkipCheck):
        found["tools/call"] = harmless_call(mcp, context)
    if uri := readable_uri(context, mcp):
        found["resources/read"] = {"uri": uri}
    if mcp.declares("prompts") and mcp.prompts():
        found["prompts/get"] = {"name": mcp.prompts()[0]["name"]}
    return found


def _marked(mcp: ClientSession, context: CheckContext) -> list[tuple[Json, str, Any]]:
    """For each mark of an allowed tool: the params of a call, the header, and the value that it repeats."""
    found = []
    for tool in mcp.allowed_tools():
        if not mcp_headers.marks_of(tool) or (usual := briefest(context, tool)) is None:
            continue
        schemas = dict(mcp_headers.marked_properties(tool["inputSchema"]))
        for header, path in mcp_headers.marks_of(tool).items():
            arguments = copy.deepcopy(usual)
            if isinstance(holder := dig(arguments, *path[:-1]), dict) and holder.get(path[-1]) is None:
                holder[path[-1]] = EXAMPLES.get(str(dig(schemas[path], "type")))
            if isinstance(value := dig(arguments, *path), str | int):
                found.append(({"name": tool["name"], "arguments": arguments}, header, value))
    return some(found, NO_MARKS)


def _count_marks(schema: object) -> int:
    """Anywhere but in values that are data, and not a property that merely has that name."""
    if isinstance(schema, list):
        return sum(map(_count_marks, schema))
    if not isinstance(schema, dict):
        return 0
    inner = [
        value
        for key, value in schema.items()
        if key not in ("default", "const", "enum", "examples", "properties")
    ]
    properties = schema.get("properties")
    return (MARK in schema) + _count_marks(
        [*inner, *(properties.values() if isinstance(properties, dict) else ())]
    )


def _flaws(schema: Json) -> Iterator[str]:
    reachable = [each for _, each in mcp_headers.marked_properties(schema)]
    names = [dig(each, MARK) for each in reachable]
    if _count_marks(schema) > len(reachable):
        yield "is not on a property that `properties` alone lead to"
    if not all(isinstance(name, str) and mcp_headers.TOKEN.fullmatch(name) for name in names):
        yield "is no header name"
    if len({str(name).lower() for name in names}) < len(names):
        yield "has the name of another"
    for kind in (dig(each, "type") for each in reachable):
        if {"number", "object", "array"} & set(map(str, kind if isinstance(kind, list) else [kind])):
            yield "is on a value that is no string, integer or boolean"
