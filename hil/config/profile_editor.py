"""Changing a profile that a user also edits: all that is not changed stays as it was written."""

import codecs
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT

from hil.config.files import read_text
from hil.config.profile import FORMAT, Profile, load_profile
from hil.report.results import write_atomically

_WIDTH = 110
_REMOVED = "removed-by-mcp-hil"


class ProfileEditor:
    """A profile, which need not exist. Keeps its comments, line ends, BOM and mode, and follows a link."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._original = self.path.read_bytes() if self.path.is_file() else None
        self.profile = (
            Profile() if self._original is None else load_profile(str(path.expanduser().absolute()))
        )
        self.document = tomlkit.parse(
            f"format = {FORMAT}\n" if self._original is None else read_text(self.path)
        )
        self._added: list[str] = []

    def add_known_failure(self, entry: Mapping[str, Any]) -> None:
        entry = {key: value for key, value in entry.items() if value}
        tables = self.document.get("known_failures")
        if tables is None or isinstance(tables, AoT):
            lines = "".join(f"{key} = {_value(key, value).as_string()}\n" for key, value in entry.items())
            self._added.append(f"\n[[known_failures]]\n{lines}")
        else:  # written as an inline array
            tables.append(entry)
        self._upgrade()

    def change_known_failure(self, index: int, key: str, value: str | list[str]) -> None:
        self.document["known_failures"][index][key] = _value(key, value)
        self._upgrade()

    def remove_known_failures(self, indexes: Iterable[int]) -> None:
        """tomlkit takes the comment above the next table for a part of this one, so only the keys go."""
        tables: Any = self.document.get("known_failures")
        for index in sorted(indexes, reverse=True):
            if isinstance(tables, AoT):
                first, *others = tables[index]
                tables[index][first] = _REMOVED
                for key in others:
                    del tables[index][key]
            else:
                del tables[index]

    def set_api_file(self, name: str) -> None:
        if "api" in self.document:
            self.document["api"]["file"] = name
        else:
            self._added.insert(0, f"\n[api]\nfile = {tomlkit.item(name).as_string()}\n")
        self._upgrade()

    def save(self) -> None:
        text = tomlkit.dumps(self.document)
        text = re.sub(rf"(?m)^\n?[ \t]*\[\[.*\n((?:[ \t]*(?:#.*)?\n)*).*{_REMOVED}.*\n?", r"\1", text)
        if self._added:
            text = text.rstrip("\n") + "\n" + "".join(self._added)
        Profile.model_validate(tomllib.loads(text))  # never replace a profile with one that does not load
        original = self._original or b""
        text = "\ufeff" * original.startswith(codecs.BOM_UTF8) + text.replace(
            "\n", "\r\n" if b"\r\n" in original else "\n"
        )
        if text.encode() != original:
            mode = self.path.stat().st_mode if self._original is not None else None
            write_atomically(self.path, text)
            if mode is not None:
                self.path.chmod(mode)

    def _upgrade(self) -> None:
        if "format" in self.document:
            self.document["format"] = FORMAT
        else:
            self.document = tomlkit.parse(f"format = {FORMAT}\n{tomlkit.dumps(self.document)}")


def _value(key: str, value: Any) -> tomlkit.items.Item:
    """A long array is wrapped, with as many items on a line as fit."""
    item: tomlkit.items.Item = tomlkit.item(value)
    if not isinstance(value, list) or len(f"{key} = {item.as_string()}") <= _WIDTH or len(value) < 2:
        return item
    lines = ["   "]
    for text in (f" {tomlkit.item(each).as_string()}," for each in value):
        if len(lines[-1] + text) > _WIDTH and lines[-1].strip():
            lines.append("   ")
        lines[-1] += text
    return tomlkit.array("[\n" + "\n".join(lines) + "\n]")
