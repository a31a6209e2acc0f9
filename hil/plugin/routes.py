"""Which transports, revisions and chips each test runs on."""

from collections.abc import Sequence

import pytest

from hil.config.settings import Settings
from hil.device.context import Route
from hil.plugin import naming
from hil.rack.boards import RackRoute
from hil.wire.revisions import NEWEST


def parametrize(metafunc: pytest.Metafunc, settings: Settings, chips: Sequence[str]) -> None:
    """From options alone, since collection comes before boot."""
    chosen = settings.transports
    transports: list[str | None] = [*chosen] or [None]
    if only := metafunc.definition.get_closest_marker("mcp_transports"):
        transports = [name for name in only.args if name in chosen or not chosen]
    revisions = settings.revisions
    if metafunc.definition.get_closest_marker("fuzz") and not settings.named_revisions:
        revisions = (NEWEST,)
    if metafunc.definition.get_closest_marker("perf"):  # figures are compared by transport alone
        revisions = (max(revisions),) if settings.named_revisions else (NEWEST,)
    if metafunc.definition.get_closest_marker("service"):  # ESP Service has one revision, and no sessions
        revisions, transports = (NEWEST,), [name for name in transports if name != "streamable-http"]
        only = only or pytest.mark.mcp_transports("http").mark
    if metafunc.definition.get_closest_marker("mcp_once"):
        transports, revisions = [None], (NEWEST,)
    routes = [Route(name, revision) for name in transports for revision in revisions]
    if not routes and only:
        skip = pytest.mark.skip(reason=f"it is for another transport: add --mcp-transport {only.args[0]}")
        metafunc.parametrize("_mcp_route", [pytest.param(Route(), marks=skip, id=pytest.HIDDEN_PARAM)])
        return
    if chips:
        routes = [RackRoute(each.transport, each.revision, chip) for chip in chips for each in routes]
    cases = [pytest.param(route, id=naming.route_id(route) or pytest.HIDDEN_PARAM) for route in routes]
    also = metafunc.definition.get_closest_marker("mcp_also_on")
    if also and settings.nightly and settings.runs_reference_firmware and not settings.firmware:
        requested_firmware, variant = (
            pytest.mark.mcp_firmware(also.args[0]),
            also.args[0].partition(":")[2],
        )
        ids = ["-".join(filter(None, [variant, naming.route_id(route)])) for route in routes]
        cases += [
            pytest.param(route, id=id, marks=requested_firmware)
            for route, id in zip(routes, ids, strict=True)
        ]
    metafunc.parametrize("_mcp_route", cases, indirect=True)
