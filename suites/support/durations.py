"""Making a tool that we have never seen last a moment, and never long."""

import math
import re
import time
from dataclasses import dataclass

from hil.arguments.json_schema import schema_of
from hil.device.context import CheckContext
from hil.wire.jsonrpc import Json, dig

SEGMENT_GAP_S = 0.05  # long enough for a device to read what it has so far
SHORTEST_MOMENT = 0.4  # of the quiet period
LONGEST_MOMENT_S = 1.5
ROUND_TRIPS_IN_A_MOMENT = 6
LONGEST_S = 5.0
_TIMED_TRIPS = 3

# Seconds in a unit, and its spellings.
_UNITS = {
    1e-6: r"us|usecs?|micros|microseconds?",
    1e-3: r"ms|msecs?|millis|milliseconds?",
    1.0: r"s|secs?|seconds?",
    60.0: r"mins|minutes?",
    3600.0: r"hours?",
}
_TIME_WORDS = {"duration", "delay", "sleep", "wait", "timeout", "dwell", "hold"}


@dataclass(frozen=True)
class _Duration:
    """A numeric argument that looks like a length of time."""

    name: str
    schema: Json
    unit: float  # in seconds

    def value(self, seconds: float) -> float | None:
        """The value that comes closest. None if even the smallest is too long."""
        whole = self.schema.get("type") == "integer" or self.unit < 1
        wanted = math.ceil(seconds / self.unit) if whole else round(seconds / self.unit, 6)
        bounds = [self.schema.get(key) for key in ("minimum", "maximum", "multipleOf")]
        listed = self.schema.get("enum")
        options = [wanted, *bounds, 0, 1, *(listed if isinstance(listed, list) else ())]
        fitting = [
            option
            for option in options
            if isinstance(option, int | float)
            and 0 <= option <= LONGEST_S / self.unit
            and schema_of(self.schema).accepts(option) is not False
        ]
        return min(fitting, key=lambda option: abs(option - wanted), default=None)


def moment(context: CheckContext) -> float:
    """Seconds that are enough for a few round trips to this device."""
    endpoint = context.device.endpoints[context.transport]
    shortest = SHORTEST_MOMENT * min(endpoint.quiet_s, endpoint.timeout)
    return min(max(ROUND_TRIPS_IN_A_MOMENT * round_trip(context), shortest), LONGEST_MOMENT_S)


def round_trip(context: CheckContext) -> float:
    """Seconds that a request with no effect takes."""
    return context.once(_time_round_trips)


def takes_a_duration(context: CheckContext, tool: Json) -> bool:
    """Whether `lasting` has any say. A profile's arguments are used as they are."""
    return tool["name"] not in context.profile.hints.arguments and bool(_durations(tool))


def lasting(context: CheckContext, tool: Json, seconds: float) -> Json | None:
    """Valid arguments that ask for about this long, as far as the tool has an argument for that.

    None if we have no valid arguments, or only ones that ask for a long time.
    """
    arguments = context.arguments(tool)
    if arguments is None or not takes_a_duration(context, tool):
        return arguments
    durations = _durations(tool)
    timed = {duration.name: duration.value(seconds / len(durations)) for duration in durations}
    return None if None in timed.values() else arguments | timed


def briefest(context: CheckContext, tool: Json) -> Json | None:
    return lasting(context, tool, 0.001)


def time_units(tool: Json) -> dict[str, float]:
    """The arguments that look like a length of time, each with its unit in seconds."""
    return {duration.name: duration.unit for duration in _durations(tool)}


def _durations(tool: Json) -> list[_Duration]:
    properties = dig(tool, "inputSchema", "properties")
    return [
        _Duration(name, schema, unit)
        for name, schema in (properties.items() if isinstance(properties, dict) else ())
        if dig(schema, "type") in ("integer", "number") and (unit := _unit(name, schema, tool))
    ]


def _unit(name: str, schema: Json, tool: Json) -> float | None:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    # A lone "s" may as well be a saturation, and "per second" is a rate.
    if words == ["s"] or "per" in words:
        return None
    if unit := _unit_among(words[-1:]):
        return unit
    described = _unit_in_prose(schema.get("description"))
    if _TIME_WORDS.isdisjoint(words):
        return described
    if unit := described or _unit_in_prose(tool.get("description")):
        return unit
    # Limits in seconds are 60 or 3600. In doubt, seconds give the smaller number.
    limit = schema.get("maximum")
    return 1e-3 if isinstance(limit, int) and limit > 0 and limit % 1000 == 0 else 1.0


def _unit_in_prose(text: object) -> float | None:
    prose = re.sub(r"\bper \w+|/\w+", "", text.lower()) if isinstance(text, str) else ""
    return _unit_among([word for word in re.findall(r"[a-z]+", prose) if word not in ("s", "us")])


def _unit_among(words: list[str]) -> float | None:
    """Of several, the largest, which gives the smallest number."""
    named = [unit for unit, spelt in _UNITS.items() if any(re.fullmatch(spelt, word) for word in words)]
    return max(named, default=None)


def _time_round_trips(context: CheckContext) -> float:
    mcp = context.connect()
    started = time.monotonic()
    for _ in range(_TIMED_TRIPS):
        mcp.fence()
    seconds = (time.monotonic() - started) / _TIMED_TRIPS
    context.release(mcp)
    return seconds
