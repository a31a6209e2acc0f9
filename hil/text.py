"""Making untrusted text safe to show. All of it leaves the program through `sanitize`."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote

MASK = "***"
_SHORTEST_SECRET = 4  # masking anything shorter would shred ordinary text
_SHORTEST_REMNANT = 16
# What GitHub Actions, Azure Pipelines and TeamCity would run as a command if a job printed it.
_CI_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(#)(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


class Secrets:
    """Passwords and tokens that must reach no log or report."""

    def __init__(self) -> None:
        self._forms: tuple[str, ...] = ()
        self._starts: frozenset[str] = frozenset()

    def __iter__(self) -> Iterator[str]:
        return iter(self._forms)

    def add(self, *values: str) -> None:
        forms = {form for value in values if len(value) >= _SHORTEST_SECRET for form in _forms_of(value)}
        self._forms = tuple({*self._forms, *forms})
        self._starts = frozenset(form[:_SHORTEST_REMNANT] for form in self._forms)

    def clear(self) -> None:
        self._starts, self._forms = frozenset(), ()

    def mask(self, text: str) -> str:
        """Also masks the start of a long secret, as the device or a size limit may have cut it off."""
        if not (starts := [start for start in self._starts if start in text]):
            return text
        pieces, done = [], 0
        pattern = re.compile("|".join(map(re.escape, starts)))
        while found := pattern.search(text, done):
            at = found.start()
            pieces += [text[done:at], MASK]
            done = at + max(_shared_start(text[at : at + len(form)], form) for form in self._forms)
        return "".join([*pieces, text[done:]])


# One for the process, so that a secret is masked from the moment that any part of it has read one.
SECRETS = Secrets()


def sanitize(text: str) -> str:
    """Masks secrets, and puts a space into what a CI runner would take for a command."""
    text = SECRETS.mask(text)
    return _CI_COMMAND.sub(r"\1\2 ", text) if "::" in text or "##" in text else text


def printable(text: str | bytes, limit: int = 400) -> str:
    """One sanitized line of at most about `limit` characters. Masks before it cuts, so no half survives."""
    return escape(
        sanitize(text if isinstance(text, str) else text.decode("utf-8", "backslashreplace")), limit
    )


def escape(text: str, limit: int = 400) -> str:
    """One line with all that is not visible escaped. For our own names, which masking would break."""
    shown = text[:limit]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)
    return shown if len(text) <= limit else f"{shown}... ({len(text)} in all)"


def _forms_of(secret: str) -> set[str]:
    """As firmware may log it: as it is, in hex, in a URL, or in JSON."""
    data, in_json = secret.encode(errors="surrogateescape"), json.dumps(secret)[1:-1]
    return {secret, data.hex(), quote(data, safe=""), in_json, in_json.replace("/", "\\/")}


def _shared_start(one: str, other: str) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
