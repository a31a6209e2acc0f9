"""results.json: all that one run found, complete enough to draw every report from."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from hil.errors import ConfigError
from hil.report.metrics import Comparison, Measurements

FORMAT = 1

Status = Literal["passed", "warning", "failed", "known", "skipped", "not-run"]
WORST_FIRST: tuple[Status, ...] = ("failed", "warning", "known", "not-run", "passed", "skipped")


class Outcome(BaseModel):
    """The verdict on one case of one requirement. All its text is printable and free of secrets."""

    requirement: str | None  # None for a user's own test
    case: str
    status: Status
    transport: str = ""
    revision: str = ""
    device: int = 0  # an index into Results.devices
    chip: str = ""  # this and the next only on a rack, and also if the board never came up
    board: str = ""
    rule: bool = False  # watched in all tests; `seen_in` is the case that first showed it
    seen_in: str | None = None
    count: int = 1
    broke: str | None = None  # what the next four describe: `requirement`, unless something worse happened
    level: str = ""
    text: str = ""
    source: str = ""
    url: str = ""
    findings: list[str] = Field(default_factory=list)
    reason: str = ""  # for a skip, a known failure or a test that did not run
    blocked_by: str | None = None  # the broken requirement that kept this check from running
    stale: bool = False  # listed as known, but passed
    traffic: list[tuple[str, str]] = Field(default_factory=list)
    console: list[str] = Field(default_factory=list)
    backtrace: list[str] = Field(default_factory=list)
    rerun: str = ""
    seconds: float = 0.0
    perf: Measurements | None = None
    data: dict[str, Any] = Field(default_factory=dict)


class Tested(BaseModel):
    """What the tests ran against."""

    kind: Literal["board", "emulator", "simulator", "command", "url"]
    name: str | None = None  # in the inventory
    address: str = ""
    chip: str | None = None
    port: str | None = None
    mac: str | None = None
    firmware: str | None = None
    server: str | None = None
    elf_sha256: str | None = None
    idf_version: str | None = None
    image_size: int | None = None
    flashed: bool = False
    power_save: str | None = None
    untested_tools: list[str] = Field(default_factory=list)
    allow_line: str = ""
    unmatched_allows: list[str] | None = None  # of --mcp-allow-tool; None if no tool was listed


class Results(BaseModel):
    format: Literal[1] = 1
    tool_version: str
    started: str
    seconds: float = 0.0
    command: str = ""
    exit_code: int = 0
    devices: list[Tested] = Field(default_factory=list)
    outcomes: list[Outcome] = Field(default_factory=list)
    trouble: list[str] = Field(default_factory=list)  # of the bench, not the firmware
    comparison: Comparison | None = None


def write_atomically(path: Path, text: str) -> None:
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        scratch.write_text(text, encoding="utf-8", newline="")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def save_results(results: Results, path: Path) -> None:
    write_atomically(path, results.model_dump_json(indent=1) + "\n")


def load_results(path: Path) -> Results:
    """Takes the file, or the report folder that holds it."""
    path = path / "results.json" if path.is_dir() else path
    try:
        return Results.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give the results.json of a run.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text. Give the results.json of a run.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("format",):
            raise ConfigError(
                f"{path}: its format is from a later release. Upgrade pytest-mcp-hil."
            ) from None
        where = ".".join(map(str, problem["loc"])) or "the file"
        raise ConfigError(f"{path}: not the results.json of a run ({where}: {problem['msg']}).") from None
