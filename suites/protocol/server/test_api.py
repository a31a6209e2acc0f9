"""The device against the API that `mcp-hil accept` recorded."""

import pytest

from hil.api.changes import api_changes
from hil.api.snapshot import KINDS
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from suites.support.api import read_api

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_once]


@requirement("api.compatible")
def test_recorded_api_is_still_offered(mcp_context: CheckContext) -> None:
    offered, recorded = read_api(mcp_context), mcp_context.settings.recorded_api
    varies = list(mcp_context.profile.api.varies)
    mcp_context.data |= {"api": offered.model_dump(), "api_varies": varies}
    if recorded is None:
        raise SkipCheck("no API is recorded yet: run mcp-hil accept, and use its profile")
    changes = api_changes(recorded, offered, varies)
    mcp_context.data["api_changes"] = [change.text for change in changes if not change.breaks]
    if breaking := [change.text for change in changes if change.breaks]:
        raise Violation(*breaking)
    if unread := [kind for kind in KINDS if getattr(recorded, kind) and getattr(offered, kind) is None]:
        raise CheckPrevented(f"the device did not list its {unread[0]}")
