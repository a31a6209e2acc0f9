"""Reading the TOML files that users write."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from hil.errors import ConfigError
from hil.text import printable

Model = TypeVar("Model", bound=BaseModel)


class Table(BaseModel):
    """A misspelt key is an error, since ignoring it would change verdicts silently."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def load_toml(path: Path, model: type[Model], *, newest_format: int) -> Model:
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    if isinstance(found := content.get("format"), int) and found > newest_format:
        raise ConfigError(f"{path}: format {found} is from a later release. Upgrade pytest-mcp-hil.")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise ConfigError(f"{path}: {_explain(error.errors()[0], model)}") from None


def choose(value: str, choices: list[str], what: str) -> str:
    """The choice that `value` spells, in any letter case and with _ for -. Raises ValueError otherwise."""

    def plain(text: str) -> str:
        return text.strip().lower().replace("_", "-")

    for choice in choices:
        if plain(choice) == plain(value):
            return choice
    raise ValueError(f"'{printable(value, 80)}' is not a known {what}. {suggest(value, choices)}")


def suggest(value: str, choices: list[str]) -> str:
    if len(choices) <= 12:
        return f"Use one of: {', '.join(choices)}."
    close = difflib.get_close_matches(value.lower(), choices, 1, 0.5)
    return f"Did you mean {close[0]}?" if close else "The docs list the valid ones."


def _explain(error: Any, model: type[BaseModel]) -> str:
    parts = [
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"] if part != "[key]"
    ]
    key = printable("".join(parts).lstrip("."))
    if error["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        known = [
            name for table in (schema, *schema.get("$defs", {}).values()) for name in table["properties"]
        ]
        if error["loc"][-1] in known:
            return f"{key}: this key belongs in another table. Top-level keys go above the first [table]."
        return f"{key}: unknown key. {suggest(str(error['loc'][-1]), known)}"
    if error["type"] == "missing":
        return f"{key}: this key is required. Add it."
    if error["type"] == "string_type" and isinstance(error["input"], int | float):
        return f"{key}: put the value in quotes."
    if error["type"] == "tuple_type" and isinstance(error["input"], dict):
        return f"{key}: start each entry with [[{key}]], in double brackets."
    return f"{key}: {error['msg'].removeprefix('Value error, ')}"
