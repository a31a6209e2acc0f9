"""Paths in the copy of a project that is built, and the way back to the user's own."""

import re
from pathlib import Path

_COPY = "mcp-hil-copy"
_COPY_PREFIX = re.compile(
    rf"(?:[A-Za-z]:|/)(?:(?! /| [A-Za-z]:)[^:'\"])*?[/\\]{_COPY}(?:[/\\]([A-Z])_)?(?=[/\\])"
)
# A tool on another system takes C:/... for a relative path, and puts the compiler's folder before it.
_DOUBLED = re.compile(r"^.*[/\\](?=[A-Za-z]:[/\\])")


def copy_root(work: Path, original: Path) -> Path:
    """The folder in `work` that stands for the root of the file system that `original` is on."""
    return work / _COPY / (f"{original.drive[0].upper()}_" if original.drive else "")


def original_paths(text: str) -> str:
    return _COPY_PREFIX.sub(lambda match: f"{match[1]}:" if match[1] else "", text) if _COPY in text else text


def source_path(path: str) -> str:
    """A path from an ELF's debug information, as its author would write it."""
    return original_paths(_DOUBLED.sub("", path))
