"""Elicitation that sends the user to a page. No page is ever opened."""

import ipaddress
from urllib.parse import unquote, urlsplit

import pytest
from rfc3986_validator import validate_rfc3986

from hil.client.reply import objects
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.asking import ELICITATION
from suites.protocol.server.support.leaks import holds_secret
from suites.protocol.server.support.offerings import URL_ELICITATION_REQUIRED
from suites.protocol.server.support.other_clients import ClientRun, with_url_elicitation
from suites.support.checks import expect_none
from suites.support.tool_survey import effects, messages_seen

pytestmark = pytest.mark.conformance

COMPLETE = "notifications/elicitation/complete"
LOCAL_NAMES = (".localhost", ".local", ".lan", ".home.arpa", ".internal", ".test")


@pytest.fixture
def run(mcp_context: CheckContext) -> ClientRun:
    return mcp_context.once(with_url_elicitation)


@pytest.fixture
def pages(run: ClientRun) -> list[Json]:
    """The URL elicitations, from requests and from errors."""
    found = run.params(ELICITATION) + [each for data in _errors(run) for each in _listed(data)]
    if not (found := [each for each in found if each.get("mode") == "url"]):
        raise SkipCheck("no allowed tool makes the device elicit by URL: allow one that does")
    return found


@pytest.fixture
def urls(pages: list[Json]) -> list[str]:
    return [page["url"] for page in pages if isinstance(page.get("url"), str)]


@requirement("elicitation.mode-declared")
def test_only_declared_modes_are_used(mcp_context: CheckContext, run: ClientRun) -> None:
    to_forms_only = [dig(request, "params", "mode") for request in messages_seen(mcp_context, ELICITATION)]
    to_urls_only = [params.get("mode") for params in run.params(ELICITATION)]
    if not (to_forms_only or to_urls_only):
        raise SkipCheck(f"no allowed tool makes the device send {ELICITATION}: allow one that does")
    findings = ["A client that takes only forms was sent a URL." for mode in to_forms_only if mode == "url"]
    findings += ["A client that takes only URLs was sent a form." for mode in to_urls_only if mode != "url"]
    expect_none(findings)


@requirement("elicitation.url-valid")
def test_url_is_valid(urls: list[str]) -> None:
    assert all(map(_is_url, urls)), "The url of an elicitation is not a valid absolute URL."


@requirement("elicitation.url-https")
def test_url_uses_https(urls: list[str]) -> None:
    plain = [parts for parts in map(urlsplit, filter(_is_url, urls)) if parts.scheme == "http"]
    assert all(_is_local(parts.hostname or "") for parts in plain), "A page on the internet is plain HTTP."


@requirement("elicitation.url-no-secrets")
def test_url_holds_no_secrets(mcp_context: CheckContext, urls: list[str]) -> None:
    expect_none(
        "The url of an elicitation holds a password, key or token."
        for url in urls
        if holds_secret(unquote(url)) or (_is_url(url) and urlsplit(url).password)
    )


@requirement("elicitation.unique-ids")
def test_different_elicitations_have_different_ids(pages: list[Json]) -> None:
    ids = {str(page.get("elicitationId")) for page in pages}
    pairs = {(str(page.get("elicitationId")), str(page.get("url"))) for page in pages}
    assert len(ids) == len(pairs), "Elicitations with different URLs have the same elicitationId."


@requirement("elicitation.complete-id")
def test_completion_names_a_known_elicitation(mcp_context: CheckContext, run: ClientRun) -> None:
    if not (completions := run.params(COMPLETE) + messages_seen(mcp_context, COMPLETE)):
        raise SkipCheck(f"no allowed tool makes the device send {COMPLETE}: allow one that does")
    sent = run.params(ELICITATION) + [each for data in _errors(run) for each in _listed(data)]
    sent += [dig(request, "params") for request in messages_seen(mcp_context, ELICITATION)]
    known = [dig(each, "elicitationId") for each in sent]
    named = [dig(each.get("params", each), "elicitationId") for each in completions]
    assert all(name in known for name in named), "A completion names an elicitation that was never sent."


@requirement("elicitation.required-error")
def test_error_lists_the_elicitations(mcp_context: CheckContext, run: ClientRun) -> None:
    if not (errors := _errors(run) + _errors(ClientRun(effects(mcp_context)))):
        raise SkipCheck("no allowed tool answers with error -32042: allow one that does")
    findings = ["Error -32042 has no data.elicitations." for data in errors if not _listed(data)]
    for each in (each for data in errors for each in _listed(data)):
        missing = [key for key in ("elicitationId", "url", "message") if not isinstance(each.get(key), str)]
        missing += ['"mode": "url"'] if each.get("mode") != "url" else []
        findings += [f"An elicitation in error -32042 lacks {key}." for key in missing]
    expect_none(findings)


def _errors(run: ClientRun) -> list[object]:
    errors = [call.reply.message.get("error") for call in run.calls if call.reply]
    return [dig(error, "data") for error in errors if dig(error, "code") == URL_ELICITATION_REQUIRED]


def _listed(data: object) -> list[Json]:
    return objects(dig(data, "elicitations"))


def _is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return bool(validate_rfc3986(url)) and (parts.scheme not in ("http", "https") or bool(parts.hostname))


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(LOCAL_NAMES)
