"""What a run's results say of the device's API."""

from typing import Any

from hil.api.snapshot import Api
from hil.report.results import Results

API_REQUIREMENT = "api.compatible"


def api_of(results: Results) -> Api | None:
    """None if the run left the API check out. On a rack, it is that of the first chip."""
    return next((Api.model_validate(data["api"]) for data in _data(results) if "api" in data), None)


def can_record_api(results: Results) -> bool:
    """Whether the run read a real device's API, and had no record to hold it to."""
    is_real = any(device.kind != "simulator" for device in results.devices)
    return is_real and any("api" in data and "api_changes" not in data for data in _data(results))


def harmless_changes(results: Results) -> list[str]:
    """Against the recorded API. Those that break clients are failures."""
    return list(dict.fromkeys(text for data in _data(results) for text in data.get("api_changes", ())))


def varying(results: Results) -> list[str]:
    """What the run's profile marked as changing at run time."""
    return [pattern for data in _data(results) for pattern in data.get("api_varies", ())]


def _data(results: Results) -> list[dict[str, Any]]:
    return [outcome.data for outcome in results.outcomes if outcome.requirement == API_REQUIREMENT]
