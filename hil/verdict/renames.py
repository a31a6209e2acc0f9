"""A renamed tool or argument keeps its known failures."""

import re
from collections.abc import Iterable, Mapping

from hil.api.changes import argument_renames, renames
from hil.config.profile import KnownFailure
from hil.device.device import Device

Names = Mapping[str, str]  # from the old to the new


def renamed_tools(device: Device) -> dict[str, str]:
    """From the names in the recorded API to those that the device lists now."""
    recorded = device.settings.recorded_api
    return renames(recorded.tools, device.policy.listed) if recorded and recorded.tools else {}


def renamed_arguments(device: Device) -> dict[str, dict[str, str]]:
    recorded = device.settings.recorded_api
    return argument_renames(recorded.tools, device.policy.listed) if recorded and recorded.tools else {}


def known_failures_of(device: Device) -> list[KnownFailure]:
    return with_new_names(device.profile.known_failures, renamed_tools(device), renamed_arguments(device))


def with_new_names(
    known_failures: Iterable[KnownFailure], tools: Names, arguments: Mapping[str, Names]
) -> list[KnownFailure]:
    renamed = [_with_new_tools(known, tools) if tools else known for known in known_failures]
    return [_with_new_arguments(known, arguments) if arguments else known for known in renamed]


def naming(tools: Iterable[str]) -> re.Pattern[str]:
    """Finds these names in a text, but not as part of a longer name."""
    return re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, tools))})(?![\w/-]|\.\w)")


def _with_new_tools(known: KnownFailure, names: Names) -> KnownFailure:
    def new(text: str) -> str:
        return naming(names).sub(lambda match: names[match[0]], text)

    requirement, slash, kind = known.name.partition("/")
    lists = {key: tuple(map(new, getattr(known, key))) for key in ("symptoms", "subjects", "inputs")}
    return known.model_copy(update={**lists, "cause": known.cause and requirement + slash + new(kind)})


def _with_new_arguments(known: KnownFailure, by_tool: Mapping[str, Names]) -> KnownFailure:
    """A symptom starts with its argument. The fuzzer says "TOOL with ODDITY in ARGUMENT"."""

    def new(text: str, names: Names, before: str, after: str = "") -> str:
        pattern = rf"({before})({'|'.join(map(re.escape, names))})(?![\w-]){after}"
        return re.sub(pattern, lambda match: match[1] + names[match[2]], text)

    def new_label(label: str) -> str:
        if not (names := by_tool.get(label.partition(" with ")[0])):
            return label
        return new(new(label, names, " in "), names, " with |, ", r"(?=\S* left out)")

    own = [by_tool[subject] for subject in known.subjects if subject in by_tool]
    symptoms = [new(each, names, "^") for each in known.symptoms for names in own] or known.symptoms
    requirement, slash, kind = known.name.partition("/")
    return known.model_copy(
        update={
            "cause": known.cause and requirement + slash + new_label(kind),
            "symptoms": tuple(dict.fromkeys(symptoms)),
            "inputs": tuple(map(new_label, known.inputs)),
        }
    )
