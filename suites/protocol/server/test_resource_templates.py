"""Resource templates."""

import re

import pytest
import uri_template

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import dig
from suites.protocol.server.support.offerings import ask
from suites.protocol.server.support.reading import WEB, contents
from suites.support.checks import expect_none, requires

pytestmark = [pytest.mark.conformance, requires("resources")]

MAX_TEMPLATES = 20
MAX_SUGGESTIONS = 3
GUESSES = ("1", "0", "a")
NAMES_A_HOST = re.compile(r"host|url|uri|addr|server|^ip$", re.IGNORECASE)
# What RFC 6570 forbids and the library lets through: these characters, and its own extensions.
NOT_IN_RFC = re.compile(r'[\x00-\x20"<>\\^`|]|%(?![0-9A-Fa-f]{2})|\{(,|[^}]*[=\[]|[^}]+/)')


@requirement("resources.templates-list")
def test_templates_are_listed(mcp: ClientSession) -> None:
    reply = mcp.request("resources/templates/list")
    assert not reply.is_error, f"resources/templates/list got {reply.summary}, where an empty list would do."


@requirement("resources.template-syntax")
def test_templates_are_well_formed(mcp: ClientSession) -> None:
    expect_none(
        Finding(f"{each!r} is not a URI template.", {"uriTemplate": each})
        for each in _templates(mcp)
        if not _well_formed(each)
    )


@requirement("resources.template-expands")
def test_templates_expand(mcp: ClientSession) -> None:
    findings, read_any = [], False
    usable = [each for each in _templates(mcp) if _well_formed(each) and not each.startswith(WEB)]
    for template in usable[:MAX_TEMPLATES]:
        names = list(uri_template.URITemplate(template).variable_names)
        suggested = _suggestions(mcp, template, names[0]) if len(names) == 1 else []
        if any(_reads(mcp, _expand(template, names, value)) for value in (*suggested, *GUESSES)):
            read_any = True
            continue
        refusal = mcp.history[-1]
        if _reads(mcp, template):
            text = f"{template} can be read with its braces, but not with a value in their place."
            findings.append(Finding(text, refusal, mcp.history[-1]))
        elif suggested:
            text = f"{template} cannot be read with the values that the device suggests for it."
            findings.append(Finding(text, refusal))
    expect_none(findings)
    if not read_any:
        raise SkipCheck("no value is known for any template: have the device offer completions for one")


def _templates(mcp: ClientSession) -> list[str]:
    if not (templates := [template["uriTemplate"] for template in mcp.resource_templates()]):
        raise SkipCheck("the device lists no resource templates")
    return templates


def _well_formed(template: str) -> bool:
    return uri_template.validate(template) and not NOT_IN_RFC.search(template)


def _expand(template: str, names: list[str], value: str) -> str:
    # Firmware may contact a host that it is given.
    values = {name: "mcp-hil.invalid" if NAMES_A_HOST.search(name) else value for name in names}
    return uri_template.URITemplate(template).expand(**values)


def _suggestions(mcp: ClientSession, template: str, name: str) -> list[str]:
    has_completions = mcp.declares("completions") or mcp.revision == "2024-11-05"  # which has no capability
    if NAMES_A_HOST.search(name) or not has_completions:
        return []
    params = {"ref": {"type": "ref/resource", "uri": template}, "argument": {"name": name, "value": ""}}
    values = dig(mcp.request("completion/complete", params).message, "result", "completion", "values")
    return (
        [v for v in values if isinstance(v, str) and v][:MAX_SUGGESTIONS] if isinstance(values, list) else []
    )


def _reads(mcp: ClientSession, uri: str) -> bool:
    sent = ask(mcp, "resources/read", {"uri": uri}, f"Reading {uri}")
    return any(map(contents, sent.replies))
