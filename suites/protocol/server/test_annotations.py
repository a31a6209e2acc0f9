"""Tools do what their annotations say. This runs before all else, as other checks rely on them."""

import pytest

from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from suites.support.checks import expect_none, requires
from suites.support.read_only import audit_read_only_tools

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_once, requires("tools")]


@requirement("tools.read-only")
def test_read_only_tools_change_nothing(mcp_context: CheckContext) -> None:
    audit = audit_read_only_tools(mcp_context)
    expect_none(audit.findings)
    if not audit.compared:
        raise SkipCheck("it needs a tool with readOnlyHint, and another such tool or a resource to read")
