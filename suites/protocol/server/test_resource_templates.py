"""Resource templates."""

import json
import re
from dataclasses import dataclass, field

import pytest
import uri_template

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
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
def test_templates_expand(mcp_context: CheckContext) -> None:
    tried = mcp_context.once(_try_templates)
    expect_none(tried.findings)
    if not tried.read_any:
        _skip_unread(mcp_context, tried.unread)
        raise SkipCheck("no template is for the device to serve")


@requirement("resources.template-expands")
def test_each_template_is_read(mcp_context: CheckContext) -> None:
    """So that one template that works does not pass for all."""
    tried = mcp_context.once(_try_templates)
    _skip_unread(mcp_context, tried.unread)
    if tried.findings or not tried.read_any:
        raise SkipCheck("not every template expands")


@dataclass
class _Tried:
    """What came of reading each template."""

    findings: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # with nothing to show that the device is at fault
    read_any: bool = False


def _try_templates(context: CheckContext) -> _Tried:
    mcp, tried = context.connect(), _Tried()
    usable = [each for each in _templates(mcp) if _well_formed(each) and not each.startswith(WEB)]
    hints = context.profile.hints.templates
    for number, template in enumerate(usable):
        if number >= MAX_TEMPLATES and template not in hints:
            tried.unread.append(template)
            continue
        names = _variables(template)
        if hinted := hints.get(template):
            suggested, uris = [], [uri_template.URITemplate(template).expand(**hinted)]
        else:
            suggested = _suggestions(mcp, template, names[0]) if len(names) == 1 else []
            uris = [_expand(template, names, value) for value in (*suggested, *GUESSES)]
        if any(_reads(mcp, uri) for uri in uris):
            tried.read_any = True
            continue
        refusal = mcp.history[-1]
        if _reads(mcp, template):
            text = f"{template} can be read with its braces, but not with a value in their place."
            tried.findings.append(Finding(text, refusal, mcp.history[-1]))
        elif suggested or hinted:
            source = "the profile gives" if hinted else "the device suggests"
            text = f"{template} cannot be read with the values that {source} for it."
            tried.findings.append(Finding(text, refusal))
        else:
            tried.unread.append(template)
    context.release(mcp)
    return tried


def _skip_unread(context: CheckContext, unread: list[str]) -> None:
    if unread:
        hints = context.data["untested_templates"] = [_hint(template) for template in unread[:MAX_TEMPLATES]]
        raise SkipCheck(f"no value is known to read a template: add to [hints.templates] {', '.join(hints)}")


def _hint(template: str) -> str:
    """A line of TOML, whose strings JSON's are valid as."""
    values = ", ".join(f'{json.dumps(name)} = "VALUE"' for name in _variables(template))
    return f"{json.dumps(template, ensure_ascii=False)} = {{ {values} }}"


def _variables(template: str) -> list[str]:
    return list(uri_template.URITemplate(template).variable_names)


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
