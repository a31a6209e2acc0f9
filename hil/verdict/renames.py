"""A renamed tool keeps its known failures."""

import re
from collections.abc import Iterable, Mapping

from hil.api.changes import renames
from hil.config.profile import KnownFailure
from hil.device.device import Device


def renamed_tools(device: Device) -> dict[str, str]:
    """From the names in the recorded API to those that the device lists now."""
    recorded = device.settings.recorded_api
    return renames(recorded.tools, device.policy.listed) if recorded and recorded.tools else {}


def known_failures_of(device: Device) -> list[KnownFailure]:
    return with_new_names(device.profile.known_failures, renamed_tools(device))


def with_new_names(known_failures: Iterable[KnownFailure], names: Mapping[str, str]) -> list[KnownFailure]:
    if not names:
        return list(known_failures)
    old = naming(names)

    def new(text: str) -> str:
        return old.sub(lambda match: names[match[0]], text)

    def changes(known: KnownFailure) -> dict[str, object]:
        requirement, slash, kind = known.name.partition("/")
        lists = {key: tuple(map(new, getattr(known, key))) for key in ("symptoms", "subjects", "inputs")}
        return {**lists, "cause": known.cause and requirement + slash + new(kind)}

    return [known.model_copy(update=changes(known)) for known in known_failures]


def naming(tools: Iterable[str]) -> re.Pattern[str]:
    """Finds these names in a text, but not as part of a longer name."""
    return re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, tools))})(?![\w/-]|\.\w)")
