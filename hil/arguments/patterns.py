"""The regular expressions in a device's schemas. They are untrusted, so all work on them is bounded."""

import math
import re
import string
import warnings
from re import _parser  # type: ignore[attr-defined, unused-ignore]  # there is no public parser
from typing import Any

import regex

MAX_TEXT = 4096
_MAX_PATTERN = 2000
_MAX_UNROLLED = 200_000
_TIMEOUT_S = 0.2
_ALPHABET = string.ascii_lowercase + "1234567890" + string.ascii_uppercase + string.punctuation + " "
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def matches(pattern: str, text: str) -> bool:
    """Raises ValueError if the pattern is broken or too costly."""
    _check_size(pattern)
    try:
        return regex.search(pattern, text, timeout=_TIMEOUT_S) is not None
    except (regex.error, TimeoutError) as error:
        raise ValueError(f"unusable pattern: {error}") from None


def likely_match(pattern: str, stretch: int = 0) -> str | None:
    """A short text, with up to `stretch` more turns of each repeat. Lookarounds are ignored, so check it."""
    try:
        _check_size(pattern)
        with warnings.catch_warnings(action="ignore"):
            return _spell(_parser.parse(pattern), stretch)
    except (re.error, ValueError, OverflowError, RecursionError):
        return None


def _check_size(pattern: str) -> None:
    # Compiling has no timeout, and it unrolls counted repeats.
    counts = (max(int(count), 1) for count in re.findall(r"\{(\d+)", pattern))
    if len(pattern) > _MAX_PATTERN or math.prod(counts) > _MAX_UNROLLED:
        raise ValueError("the pattern is too large")


def _spell(nodes: Any, stretch: int) -> str:
    text = ""
    for operation, operand in nodes:
        match operation.name:
            case "LITERAL":
                text += chr(operand)
            case "ANY" | "NOT_LITERAL":
                text += "b" if operand == ord("a") else "a"
            case "IN":
                text += _member_of(operand)
            case "BRANCH":
                text += _spell(operand[1][0], stretch)
            case "SUBPATTERN":
                text += _spell(operand[-1], stretch)
            case "MAX_REPEAT" | "MIN_REPEAT":
                fewest, most, body = operand
                text += _spell(body, stretch) * min(fewest + stretch, most, MAX_TEXT + 1)
        if len(text) > MAX_TEXT:
            raise ValueError("the match is too long")
    return text


def _member_of(character_class: Any) -> str:
    negated = character_class[0][0].name == "NEGATE"
    ranges = [
        (v, v) if op.name == "LITERAL" else v
        for op, v in character_class
        if isinstance(v, tuple) or op.name == "LITERAL"
    ]
    categories = [value.name for operation, value in character_class if operation.name == "CATEGORY"]

    def listed(character: str) -> bool:
        return any(low <= ord(character) <= high for low, high in ranges) or any(
            bool(re.match(_CATEGORIES[name.rpartition("_")[2]], character)) != ("_NOT_" in name)
            for name in categories
        )

    candidates = [*_ALPHABET, *(chr(low) for low, _ in ranges)]
    return next((character for character in candidates if listed(character) != negated), "")
