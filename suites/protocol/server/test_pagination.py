"""Pagination of every list."""

from collections import Counter
from itertools import pairwise

import pytest

from hil.client.finding import Finding
from hil.client.reply import objects
from hil.client.session import LISTS, ClientSession
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json
from suites.protocol.server.support.offerings import ask, success, unless_invalid_params
from suites.support.checks import expect_none, requires, some

METHODS = [pytest.param(method, marks=requires(capability)) for method, (capability, *_) in LISTS.items()]
pytestmark = [pytest.mark.conformance, pytest.mark.parametrize("method", METHODS)]

INVALID_CURSORS = {"a made-up cursor": "mcp-hil no such cursor!", "an array for a cursor": ["mcp-hil"]}
MAX_REVISITED = 8


@requirement("pagination.ends")
def test_last_page_has_no_cursor(mcp: ClientSession, method: str) -> None:
    pages = _pages(mcp, method)  # which itself reports a walk that loops or breaks off
    if pages[-1].get("nextCursor") == "":
        reply = success(ask(mcp, method, {"cursor": ""}, f"{method} with an empty cursor"))
        leads_on = reply is not None and reply.result not in pages
        assert leads_on, f'{method} ends with nextCursor "", which clients follow: leave it out.'


@requirement("pagination.no-repeats")
def test_no_item_is_on_two_pages(mcp: ClientSession, method: str) -> None:
    pages = _pages(mcp, method)
    some(pages[1:], f"{method} has only one page")
    if repeated := _repeated(pages, method):
        repeated &= _repeated(_pages(mcp, method), method)  # the list may have changed during one walk
    expect_none(
        Finding(
            f"{method} has {name} on two pages.", *(page for page in pages if name in _names(page, method))
        )
        for name in sorted(repeated)
    )


@requirement("pagination.stable-cursors")
def test_cursor_gives_the_same_page_again(mcp: ClientSession, method: str) -> None:
    pages = _pages(mcp, method)
    steps = [(page.get("nextCursor"), following) for page, following in pairwise(pages)][:MAX_REVISITED]
    findings = []
    for cursor, page in reversed(some(steps, f"{method} has only one page")):
        sent = ask(mcp, method, {"cursor": cursor}, f"{method} with a cursor used before")
        if (again := success(sent)) is None:
            findings.append(Finding(f"{method} with a cursor used before got {sent.summary}.", sent))
        elif set(_names(again.result, method)) != set(_names(page, method)):
            findings.append(Finding(f"{method} gave two different pages for one cursor.", page, sent))
    if findings and _all_names(_pages(mcp, method), method) != _all_names(pages, method):
        raise SkipCheck(f"what {method} gives changed meanwhile")
    expect_none(findings)


@requirement("pagination.invalid-cursor")
@pytest.mark.mcp_may_kill
def test_invalid_cursor_is_refused(mcp: ClientSession, method: str) -> None:
    _pages(mcp, method)
    findings: list[str] = []
    for what, cursor in INVALID_CURSORS.items():
        label = f"{method} with {what}"
        findings += unless_invalid_params(ask(mcp, method, {"cursor": cursor}, label), label)
    expect_none(findings)


def _pages(mcp: ClientSession, method: str) -> list[Json]:
    return some([page for page in mcp.pages(method) if page], f"the device does not serve {method}")


def _names(page: Json, method: str) -> list[str]:
    _, member, key = LISTS[method]
    return [str(item.get(key)) for item in objects(page.get(member))]


def _all_names(pages: list[Json], method: str) -> set[str]:
    return {name for page in pages for name in _names(page, method)}


def _repeated(pages: list[Json], method: str) -> set[str]:
    """Two different items with one name are left to the checks of names."""
    _, member, key = LISTS[method]
    on_each = [{(str(item.get(key)), repr(item)) for item in objects(page.get(member))} for page in pages]
    counts = Counter(item for items in on_each for item in items)
    return {name for (name, _), count in counts.items() if count > 1}
