"""Walking the pages of a list."""

import pytest

from hil.errors import Unavailable
from hil.mock_server.client_run import Visit
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS


def _last_page(visit: Visit) -> int:
    return max((call.page or 0 for call in visit.calls if call.method == "tools/list"), default=0)


def _require_paging(client: Caller) -> None:
    client.require_unbroken("client.cursor-opaque")
    if not _last_page(client.habits.visit):
        raise Unavailable("the client does not ask for a second page of tools")


@requirement("client.follows-pages")
def test_next_cursor_is_followed(client: Caller) -> None:
    client.require_unbroken("client.cursor-opaque")
    if "tools/list" not in client.habits.visit.steps:
        raise Unavailable("the client does not list tools")
    # It may stop at the tool that it wants, so the first page has none. But then that page is empty.
    visit = client.habits.visit if _last_page(client.habits.visit) else client.visit(tool_pages=(0, 3))
    visit.cite(*[call for call in visit.calls if call.method == "tools/list"][:1])
    assert _last_page(visit), "tools/list had a nextCursor, and the client did not ask for the next page."


@requirement("client.follows-pages")
def test_empty_page_does_not_end_the_list(client: Caller) -> None:
    _require_paging(client)
    visit = client.visit(tool_pages=(1, 0, 2))
    if not _last_page(visit):
        raise Unavailable("the client does not walk the list on each visit")
    visit.cite(*[call for call in visit.calls if call.method == "tools/list"][-1:])
    assert _last_page(visit) == 2, "The client stopped at an empty page that had a nextCursor."


@requirement("client.cursor-opaque")
@pytest.mark.parametrize(
    "pattern", ['{} +/="\\é%20', "0123456789" * 20 + "{}"], ids=["odd-characters", "long"]
)
def test_cursor_comes_back_unchanged(client: Caller, pattern: str) -> None:
    _require_paging(client)
    visit = client.visit(cursor=pattern)
    client.expect_rule_kept("client.cursor-opaque")
    client.expect_usual_steps(visit, "With an unusual cursor")


@requirement("client.unique-ids")
def test_ids_stay_unique_over_a_long_list(client: Caller) -> None:
    """A counter of 8 bits wraps in 300 requests, and 16 random bits all but surely repeat in 1500."""
    client.require_unbroken("client.unique-ids")
    _require_paging(client)
    client.visit(tool_pages=(1, *[0] * (1500 if client.trial.settings.nightly else 300), 1))
    client.expect_rule_kept("client.unique-ids")
