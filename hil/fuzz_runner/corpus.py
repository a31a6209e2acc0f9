"""Saved cases: one small TOML file for each finding."""

import re
import zlib
from pathlib import Path
from typing import Annotated, Literal

import tomlkit
from pydantic import AfterValidator, BeforeValidator, Field

from hil.config.files import Table, load_toml
from hil.config.profile import Revision, TransportName
from hil.errors import ConfigError
from hil.fuzz.steps import MAIN, STRANGER, Action, Case, Step
from hil.report.results import write_atomically

FORMAT = 1
MAX_REPEAT = 10_000


def _hex(text: str) -> str:
    try:
        return bytes.fromhex(text).hex()
    except ValueError:
        raise ValueError("give pairs of hexadecimal digits.") from None


def _header_text(text: str) -> str:
    if not re.fullmatch(r"[ -~\xa0-\xff]*", text):
        raise ValueError("a header holds only printable Latin-1 characters.")
    return text


HeaderText = Annotated[str, AfterValidator(_header_text)]


class SavedStep(Table):
    """One step of a saved case."""

    action: Annotated[Action, BeforeValidator(lambda name: str(name).strip().lower())] = "send"
    text: str = ""
    hex: Annotated[str, AfterValidator(_hex)] = ""  # for bytes that are not printable text
    client: int = Field(default=MAIN, ge=STRANGER, le=8)
    headers: dict[HeaderText, HeaderText] = Field(default_factory=dict)
    without_headers: tuple[HeaderText, ...] = ()
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)

    @classmethod
    def of(cls, step: Step) -> "SavedStep":
        text = step.payload.decode(errors="surrogateescape")
        return cls(
            action=step.action,
            text=text if text.isprintable() else "",
            hex="" if text.isprintable() else step.payload.hex(),
            client=step.client,
            headers={name: value for name, value in step.headers if value is not None},
            without_headers=tuple(name for name, value in step.headers if value is None),
            repeat=step.repeat,
        )

    def step(self) -> Step:
        headers = (*self.headers.items(), *((name, None) for name in self.without_headers))
        payload = self.text.encode() + bytes.fromhex(self.hex)
        return Step(self.action, payload, self.client, headers, self.repeat)


class SavedCase(Table):
    """A finding's case, as its file holds it."""

    format: Literal[1]
    cause: str
    transport: TransportName
    revision: Revision
    steps: tuple[SavedStep, ...] = Field(min_length=1)

    @property
    def case(self) -> Case:
        return tuple(step.step() for step in self.steps)


def load_corpus(path: Path) -> dict[Path, SavedCase]:
    """From a folder, or from one file."""
    files = [path] if path.is_file() else sorted(path.glob("[!.]*.[tT][oO][mM][lL]"))
    return {file: load_toml(file, SavedCase, newest_format=FORMAT) for file in files}


def save_case(folder: Path, requirement: str, cause: str, transport: str, revision: str, case: Case) -> Path:
    """The file is named after the cause, so finding that again replaces it."""
    steps = tuple(map(SavedStep.of, case))
    saved = SavedCase(format=1, cause=cause, transport=transport, revision=revision, steps=steps)
    content = saved.model_dump(mode="json", exclude_defaults=True)
    content["steps"] = [
        {"action": step.action} | rest for step, rest in zip(case, content["steps"], strict=True)
    ]
    words = "-".join(re.findall("[a-z0-9]+", cause.lower()))[:60].strip("-")
    path = folder / f"{words}-{zlib.crc32(f'{requirement} {cause} {transport} {revision}'.encode()):08x}.toml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, tomlkit.dumps(content))
    except OSError as error:
        raise ConfigError(
            f"--mcp-fuzz-corpus: cannot write to {folder} ({error.strerror}). Name another."
        ) from None
    return path
