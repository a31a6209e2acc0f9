"""Lists, which clients and gateways may cache."""

import pytest

from hil.client.reply import objects
from hil.client.session import LISTS, ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.stateless import CLIENT
from suites.protocol.server.stateless.support.basics import declared_lists, listed_names
from suites.support.checks import expect_none, requires, some
from suites.support.full_client import full_client
from suites.support.tool_survey import SLOW_S, effects

pytestmark = pytest.mark.conformance

NO_LISTS = "the device declares no tools, resources or prompts"
TRIES = 3  # a list may change by itself between two looks, but not time after time


@requirement("stateless.same-lists")
def test_lists_are_the_same_on_every_connection(mcp_context: CheckContext) -> None:
    used = full_client(mcp_context)
    methods = some(declared_lists(used), NO_LISTS)
    try:
        calls = [effect for effect in effects(mcp_context) if effect.succeeded and effect.seconds < SLOW_S]
    except SkipCheck:
        calls = []
    new = full_client(mcp_context)

    def differs(method: str) -> bool:
        """Over HTTP, one client's request closes the other's idle connection, so the calls come each time."""
        for effect in calls:
            used.call_tool(effect.name, effect.arguments)
        return set(listed_names(used, method)) != set(listed_names(new, method))

    expect_none(
        f"{method} gives other items on a new connection than on one that has been used."
        for method in methods
        if all(differs(method) for _ in range(TRIES))
    )


@requirement("stateless.client-info-ignored")
def test_lists_are_the_same_for_every_client_name(mcp: ClientSession) -> None:
    def first_page(method: str, name: str) -> set[str]:
        _, member, key = LISTS[method]
        result = mcp.request(method, {"_meta": {CLIENT: {"name": name, "version": "0"}}}).message.get(
            "result"
        )
        return (
            {str(item.get(key)) for item in objects(result.get(member))}
            if isinstance(result, dict)
            else set()
        )

    expect_none(
        f"What {method} gives depends on the client's name."
        for method in some(declared_lists(mcp), NO_LISTS)
        if all(
            first_page(method, "pytest-mcp-hil")
            == first_page(method, "pytest-mcp-hil")
            != first_page(method, "other")
            for _ in range(TRIES)
        )
    )


@requirement("tools.stable-order")
@requires("tools")
def test_tools_keep_their_order(mcp: ClientSession) -> None:
    first, *later = (listed_names(mcp, "tools/list") for _ in range(TRIES + 1))
    some(first[1:], "the device lists fewer than two tools")
    assert not any(each != first and sorted(each) == sorted(first) for each in later), (
        "tools/list gives the same tools in another order."
    )


@requirement("cache.same-scope")
def test_pages_share_their_scope(mcp: ClientSession) -> None:
    paged = [(method, pages) for method in declared_lists(mcp) if len(pages := mcp.pages(method)) > 1]
    expect_none(
        f"{method} has public and private pages."
        for method, pages in some(paged, "no list has more than one page")
        if {"public", "private"} <= {str(page.get("cacheScope")) for page in pages}
    )
