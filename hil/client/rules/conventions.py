"""Rules for what may turn up anywhere in a result or in params: _meta keys, icons and schema dialects."""

import re
from collections.abc import Iterator
from typing import Any

from hil.client.reply import objects
from hil.text import printable
from hil.wire.jsonrpc import dig

# The requirement, the case, and the problem if there is one.
Judgement = tuple[str, str, str | None]

CONVENTIONS = (
    "general.meta-keys",
    "general.meta-reverse-dns",
    "general.icon-uri",
    "general.schema-recommended-dialect",
)

_LABEL = r"[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?"
_META_KEY = re.compile(rf"({_LABEL}(\.{_LABEL})*/)?([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?")
_TOP_LEVEL_DOMAINS = ("com", "org", "net", "io")
_SCHEMAS = ("inputSchema", "outputSchema", "requestedSchema")
# The members whose insides are the firmware's own, where a key called _meta or icons means nothing.
_FREE_FORM = (*_SCHEMAS, "_meta", "structuredContent", "data", "experimental", "input", "metadata")


def judge_conventions(body: object) -> Iterator[Judgement]:
    for name, value in _members(body):
        if name == "_meta" and isinstance(value, dict):
            for key in value:
                yield from _meta_key(key)
        elif name == "icons":
            yield from (_icon(icon["src"]) for icon in objects(value) if isinstance(icon.get("src"), str))
        elif name in _SCHEMAS:
            yield _dialect(dig(value, "$schema"))


def is_meta_key(key: str) -> bool:
    return _META_KEY.fullmatch(key) is not None


def _members(value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield name, member
            if name not in _FREE_FORM:
                yield from _members(member)
    for item in objects(value):
        yield from _members(item)


def _meta_key(key: str) -> Iterator[Judgement]:
    shown = printable(key, 80)
    malformed = not is_meta_key(key)
    yield "general.meta-keys", shown, f'The _meta key "{shown}" is malformed.' if malformed else None
    prefix, slash, _ = key.partition("/")
    if slash and not malformed:
        first, *rest = prefix.lower().split(".")
        forward = bool(rest) and rest[-1] in _TOP_LEVEL_DOMAINS and first not in _TOP_LEVEL_DOMAINS
        problem = f'The prefix of the _meta key "{shown}" ends with its top-level domain.'
        yield "general.meta-reverse-dns", shown, problem if forward else None


def _icon(source: str) -> Judgement:
    scheme, colon, _ = source.lower().partition(":")
    case = f"the scheme {printable(scheme, 20)}" if colon else "no scheme"
    usable = colon and scheme in ("https", "data")
    return "general.icon-uri", case, None if usable else f"An icon's src has {case}."


def _dialect(declared: object) -> Judgement:
    shown = printable(str(declared), 80)
    other = isinstance(declared, str) and "/2020-12/" not in declared
    return "general.schema-recommended-dialect", shown, f"A schema declares {shown}." if other else None
