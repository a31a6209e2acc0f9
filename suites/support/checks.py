"""What checks have in common."""

from collections.abc import Iterable
from typing import TypeVar

import pytest

from hil.client.finding import Finding
from hil.errors import SkipCheck, Violation

T = TypeVar("T")


def expect(holds: object, finding: str, *sources: object) -> None:
    """As `assert`, for a verdict that is not drawn from the latest exchange but from these sources."""
    if not holds:
        raise Violation(Finding(finding, *sources))


def expect_none(findings: Iterable[str]) -> None:
    """Fails with all findings at once, so that a known one cannot hide a new one.

    A plain string shows the exchange that came just before it was yielded. In a list, use `Finding`.
    """
    if found := [each if isinstance(each, Finding) else Finding(each) for each in findings]:
        raise Violation(*found)


def some(found: list[T], why_none: str) -> list[T]:
    """Skips the test rather than let it pass on nothing."""
    if not found:
        raise SkipCheck(why_none)
    return found


def requires(*capability: str) -> pytest.MarkDecorator:
    """Marks a check as one for devices with this capability. On others it is skipped before it connects."""
    return pytest.mark.mcp_capability(*capability)
