"""What checks have in common."""

import time
from collections.abc import Iterable

from hil.errors import Violation


def expect_none(findings: Iterable[str]) -> None:
    """Fails with all findings at once, so that a known one cannot hide a new one."""
    remaining = iter(findings)
    for first in remaining:
        found_at = time.monotonic()
        error = Violation(first, *remaining)
        error.found_at = found_at
        raise error
