"""Which files of the suites hold which checks, read from their source."""

import functools
import re

from hil.data import SUITES


@functools.cache
def _sources():
    return {path: path.read_text("utf-8") for path in sorted(SUITES.rglob("test_*.py"))}


def only(*words):
    """`-k` for any of these, in just the files that may have one. Collecting all triples a short run."""
    files = [path for path, text in _sources().items() if any(word in path.name + text for word in words)]
    assert files, f"No check is named by {words}."
    return [*files, "-k", " or ".join(words)]


@functools.cache
def files_by_requirement():
    index = {}
    for path, text in _sources().items():
        for requirement in dict.fromkeys(re.findall(r'\brequirement\("([^"]+)"\)', text)):
            index.setdefault(requirement, []).append(path)
    return index
