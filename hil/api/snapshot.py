"""A device's API as one run saw it, and the file that keeps it beside a profile."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from hil.json_files import load_json

KINDS = ("tools", "resources", "templates", "prompts")
Items = dict[str, dict[str, Any]]


class Api(BaseModel):
    """Items are keyed by name or URI. A list that the device failed to give is None."""

    format: Literal[1] = 1
    revisions: list[str] = Field(default_factory=list)
    capabilities: list[str] = Field(default_factory=list)  # as paths, such as tools.listChanged
    tools: Items | None = None
    resources: Items | None = None
    templates: Items | None = None
    prompts: Items | None = None

    def as_text(self) -> str:
        """One value a line, in a fixed order, so that it reads well in a diff."""
        return json.dumps(self.model_dump(), indent=2, sort_keys=True, ensure_ascii=False) + "\n"

    def completed_from(self, earlier: "Api") -> "Api":
        return self.model_copy(update={k: getattr(earlier, k) for k in KINDS if getattr(self, k) is None})


def capability_paths(capabilities: dict[str, Any], prefix: str = "") -> list[str]:
    paths = []
    for name, value in capabilities.items():
        if isinstance(value, dict):
            paths += [prefix + name, *capability_paths(value, f"{prefix}{name}.")]
        elif value is True:
            paths.append(prefix + name)
    return sorted(paths)


def load_api(path: Path) -> Api:
    again = "Restore it, or remove `file` from the profile's [api] and run mcp-hil accept."
    return load_json(path, Api, "a recorded API", again)
