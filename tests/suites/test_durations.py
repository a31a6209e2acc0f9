"""A tool that we have never seen is made to last a moment, and never long."""

from types import SimpleNamespace

import pytest

from hil.arguments.generate import valid_arguments
from hil.config.profile import Hints, Profile
from suites.support.durations import lasting


def arguments_for(name, schema, hints=None):
    properties = {name: {"type": "integer", **schema}}
    tool = {"name": "run", "inputSchema": {"type": "object", "properties": properties}}
    profile = Profile(hints=Hints(arguments=hints or {}))
    context = SimpleNamespace(
        profile=profile, arguments=lambda t: (hints or {}).get("run") or valid_arguments(t)
    )
    return lasting(context, tool, 0.2)


@pytest.mark.parametrize(
    ("name", "schema", "value"),
    [
        ("ms", {"maximum": 10000}, 200),
        ("settleMillis", {}, 200),
        ("delay_ms", {"minimum": 500}, 500),
        ("delay_ms", {"maximum": 100}, 100),
        ("delay_ms", {"enum": [100, 250, 60000]}, 250),
        ("seconds", {"maximum": 3600}, 1),
        ("duration", {"type": "number", "default": 600}, 0.2),
        ("duration", {"maximum": 3600}, 1),
        ("duration", {"maximum": 30000}, 200),
        ("length", {"description": "How long to record, in milliseconds"}, 200),
        ("minutes", {"minimum": 0}, 0),
    ],
)
def test_duration_is_given_in_its_unit(name, schema, value):
    assert arguments_for(name, schema) == {name: value}


@pytest.mark.parametrize(("name", "minimum"), [("minutes", 1), ("seconds", 30), ("duration", 60)])
def test_tool_that_can_only_run_long_gets_no_arguments(name, minimum):
    assert arguments_for(name, {"minimum": minimum}) is None


@pytest.mark.parametrize(
    ("name", "description"),
    [("volume", ""), ("s", ""), ("steps_per_second", ""), ("speed", "Steps per second"), ("flow", "In ml/s")],
)
def test_other_numbers_are_left_alone(name, description):
    assert arguments_for(name, {"description": description}) == {}


def test_arguments_from_a_profile_are_kept():
    assert arguments_for("ms", {}, hints={"run": {"ms": 9}}) == {"ms": 9}
