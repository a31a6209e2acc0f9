"""Reading the JSON files that runs write and users keep."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from hil.errors import ConfigError

Model = TypeVar("Model", bound=BaseModel)


def load_json(path: Path, model: type[Model], what: str, next_step: str) -> Model:
    """`model` has a member `format`. `what` names such a file, as in "not WHAT"."""
    try:
        return model.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. {next_step}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text. {next_step}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("format",):
            raise ConfigError(
                f"{path}: its format is from a later release. Upgrade pytest-mcp-hil."
            ) from None
        where = ".".join(map(str, problem["loc"])) or "the file"
        raise ConfigError(f"{path}: not {what} ({where}: {problem['msg']}). {next_step}") from None
