"""What a test is called: its key in results and profiles, and the command that runs it again."""

import functools
import os
import shlex
from pathlib import Path

import pytest

from hil.config.firmware import Firmware
from hil.data import ROOT, SUITES
from hil.device.context import Route
from hil.plugin import options
from hil.plugin.packaged import PACKAGED_INI
from hil.text import escape
from hil.wire.revisions import NEWEST


def route_id(route: Route) -> str:
    way = "@".join(filter(None, [route.transport, route.revision if route.revision != NEWEST else None]))
    return "-".join(filter(None, [getattr(route, "chip", ""), way]))


def uses_device(item: pytest.Item) -> bool:
    return "mcp_context" in getattr(item, "fixturenames", ()) and not item.get_closest_marker("skip")


def chip_of(item: pytest.Item) -> str:
    """Empty, unless the run is on a rack."""
    return getattr(route_of(item), "chip", "")


def requested_firmware_of(item: pytest.Item) -> Firmware | None:
    marker = item.get_closest_marker("mcp_firmware")
    return Firmware(*marker.args[0].split(":")) if marker else None


def route_of(item: pytest.Item) -> Route:
    callspec = getattr(item, "callspec", None)
    route: Route = callspec.params.get("_mcp_route", Route()) if callspec else Route()
    return route


def requirement_of(item: pytest.Item) -> str | None:
    marker = item.get_closest_marker("mcp_requirement")
    return marker.args[0] if marker else None


def case_of(item: pytest.Item) -> str:
    """The same for every install, chip, transport and revision."""
    name, _, parameters = item.name.removeprefix("test_").removesuffix("]").partition("[")
    if route := route_id(route_of(item)):
        before, _, after = parameters.rpartition(route)
        parameters = before.removesuffix("-") + after if before else after.removeprefix("-")
    return escape(f"{name}[{parameters}]" if parameters else name)


@functools.cache
def command(config: pytest.Config, *, rerun: bool = False) -> str:
    words = options.repeat_options(config, rerun=rerun)
    return " ".join(["mcp-hil run", *words[1:]] if _is_packaged(config) else ["pytest", *words])


def whole_command(config: pytest.Config) -> str:
    """With the options and paths that chose this run's tests."""
    words = [
        word for flag in ("-m", "-k") if config.getoption(flag) for word in (flag, config.getoption(flag))
    ]
    words += [
        f"{flag}={each}" for flag in ("--deselect", "--ignore") for each in config.getoption(flag) or ()
    ]
    return escape(
        " ".join([command(config), *map(shlex.quote, words + config.getoption("file_or_dir"))]), 4000
    )


def rerun_line(item: pytest.Item) -> str:
    packaged = _is_packaged(item.config) and item.path.is_relative_to(SUITES)
    path = os.path.relpath(item.path, ROOT if packaged else item.config.invocation_params.dir)
    node = f"{Path(path).as_posix()}::{item.nodeid.partition('::')[2]}"
    return escape(f"{command(item.config, rerun=True)} {shlex.quote(node)}", 4000)


def _is_packaged(config: pytest.Config) -> bool:
    return config.inipath == PACKAGED_INI
