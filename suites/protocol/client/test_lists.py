"""Walking the pages of a list."""

import pytest

from hil.errors import SkipCheck
from hil.mock_server.client_run import ClientRun
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS


def _last_page(run: ClientRun) -> int:
    return max((call.page or 0 for call in run.calls if call.method == "tools/list"), default=0)


def _require_paging(client: Caller) -> None:
    client.require_unbroken("client.cursor-opaque")
    if not _last_page(client.habits.run):
        raise SkipCheck("the client does not ask for a second page of tools")


@requirement("client.follows-pages")
def test_next_cursor_is_followed(client: Caller) -> None:
    client.require_unbroken("client.cursor-opaque")
    if "tools/list" not in client.habits.run.steps:
        raise SkipCheck("the client does not list tools")
    # It may stop at the tool that it wants, so the first page has none. But then that page is empty.
    run = client.habits.run if _last_page(client.habits.run) else client.run(tool_pages=(0, 3))
    run.cite(*[call for call in run.calls if call.method == "tools/list"][:1])
    assert _last_page(run), "tools/list had a nextCursor, and the client did not ask for the next page."


@requirement("client.follows-pages")
def test_empty_page_does_not_end_the_list(client: Caller) -> None:
    _require_paging(client)
    run = client.run(tool_pages=(1, 0, 2))
    if not _last_page(run):
        raise SkipCheck("the client does not walk the list on each visit")
    run.cite(*[call for call in run.calls if call.method == "tools/list"][-1:])
    assert _last_page(run) == 2, "The client stopped at an empty page that had a nextCursor."


@requirement("client.cursor-opaque")
@pytest.mark.parametrize(
    "pattern", ['{} +/="\\é%20', "0123456789" * 20 + "{}"], ids=["odd-characters", "long"]
)
def test_cursor_comes_back_unchanged(client: Caller, pattern: str) -> None:
    _require_paging(client)
    run = client.run(cursor=pattern)
    client.expect_rule_kept("client.cursor-opaque")
    client.expect_usual_steps(run, "With an unusual cursor")


@requirement("client.unique-ids")
def test_ids_stay_unique_over_a_long_list(client: Caller) -> None:
    """A counter of 8 bits wraps in 300 requests, and 16 random bits all but surely repeat in 1500."""
    client.require_unbroken("client.unique-ids")
    _require_paging(client)
    client.run(tool_pages=(1, *[0] * (1500 if client.context.settings.nightly else 300), 1))
    client.expect_rule_kept("client.unique-ids")
