"""Generated input, after the saved cases. Each finding is reported under its own requirement."""

import functools
from collections.abc import Callable

import pytest

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.fuzz.surface import Tool
from hil.plugin import requirement
from hil.plugin.fuzzing import FUZZ_OPTIONS, replay_options, show_progress
from hil.wire.jsonrpc import Json
from suites.perf.support.heap import HeapGauge
from suites.support.durations import briefest, time_units
from suites.support.read_only import distrust_writing_tools

pytestmark = pytest.mark.fuzz


@requirement("fuzz.no-crash")
@pytest.mark.usefixtures("hypothesis_cache")
def test_generated_inputs(mcp_context: CheckContext, pytestconfig: pytest.Config) -> None:
    from hil.fuzz_runner.run import Surroundings, fuzz  # late: Hypothesis is slow to load

    distrust_writing_tools(mcp_context)
    around = Surroundings(
        describe_tool=describe_tool,
        gauge=gauge,
        progress=functools.partial(show_progress, pytestconfig),
        replay_options=replay_options(pytestconfig),
    )
    fuzz(mcp_context, pytestconfig.stash[FUZZ_OPTIONS], around)


def gauge(context: CheckContext, mcp: ClientSession) -> Callable[[], int]:
    if context.profile.perf.heap.every_s:
        raise SkipCheck("the heap is told too seldom to find the input that loses some")
    return HeapGauge(context, mcp).free


def describe_tool(context: CheckContext, listing: Json) -> Tool | None:
    """None for a tool whose every valid call takes long."""
    arguments, units = briefest(context, listing), time_units(listing)
    return None if arguments is None and units else Tool(listing["name"], listing, arguments or {}, units)
