"""Applying a device's JSON Schemas. They are untrusted: nothing is fetched, and the work has a deadline."""

import functools
import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any
from urllib.parse import unquote

import jsonschema
from jsonschema import ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from hil.arguments.patterns import matches
from hil.wire.jsonrpc import Json, dig

MAX_ERRORS = 20
_CPU_SECONDS = 1.0
_DRAFTS: tuple[Any, ...] = (
    jsonschema.Draft202012Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft4Validator,
)
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_deadline: ContextVar[float] = ContextVar("deadline")

Keyword = Callable[[Any, Any, Any, Json], Any]


class Schema:
    """One schema, in the dialect that it names, or else the newest in which it is valid."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self._drafts = _DRAFTS
        if isinstance(root.get("$schema"), str):
            named: Any = validator_for({"$schema": root["$schema"].partition("#")[0]}, default=None)  # type: ignore[arg-type]
            self._drafts = (named,) if named else ()

    def errors(self, value: object, node: object = None) -> list[ValidationError] | None:
        """How a value breaks the schema, or one node of it. None if the schema is too broken to tell."""
        _deadline.set(time.thread_time() + _CPU_SECONDS)
        try:
            validator = self._validator if node is None else self._validator.evolve(schema=_plain(node))
            return list(itertools.islice(validator.iter_errors(value), MAX_ERRORS))
        except Exception:  # a broken schema can make the library raise nearly anything
            return None

    def accepts(self, value: object, node: object = None) -> bool | None:
        errors = self.errors(value, node)
        return None if errors is None else not errors

    def flaw(self, *, any_draft: bool) -> str | None:
        """Why it is no valid schema. Without `any_draft`, one that names no dialect is held to 2020-12."""
        flaws = [_flaw(draft, self.root) for draft in (self._drafts if any_draft else self._drafts[:1])]
        if flaws and all(flaws):
            return flaws[0]
        nodes = list(_nodes(self.root))
        if any("$id" in node for node in nodes[1:]):
            return None  # its references start from somewhere else
        for reference in (node.get("$ref") for node in nodes):
            if isinstance(reference, str) and reference.startswith("#/") and self.follow(reference) is None:
                return f"the $ref {reference} leads nowhere"
        return None

    def follow(self, reference: object) -> Any:
        """What a JSON pointer into this schema leads to. None for any other reference."""
        if not isinstance(reference, str) or reference.partition("/")[0] != "#":
            return None
        node: Any = self.root
        for key in unquote(reference).split("/")[1:]:
            members = {str(i): item for i, item in enumerate(node)} if isinstance(node, list) else node
            node = dig(members, key.replace("~1", "/").replace("~0", "~"))
        return node

    def defaults(self) -> list[Any]:
        return [node["default"] for node in _nodes(self.root) if "default" in node]

    @functools.cached_property
    def _validator(self) -> Any:
        keywords = {keyword for node in _nodes(self.root) for keyword in node}
        if keywords >= {"patternProperties", "unevaluatedProperties"}:
            raise ValueError("the library would match these patterns with no timeout")
        drafts = self._drafts or _DRAFTS
        draft = next((draft for draft in drafts if not _flaw(draft, self.root)), drafts[0])
        return _bounded(draft)(_plain(self.root), registry=Registry())


def schema_of(root: Json) -> Schema:
    """A shared instance, since settling a dialect takes milliseconds."""
    return _parsed(json.dumps(root))


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Schema:
    return Schema(json.loads(text))


def _flaw(draft: Any, root: Json) -> str | None:
    try:
        # No format checks: they would hold patterns to Python's syntax.
        draft.check_schema(root, format_checker=None)
    except jsonschema.SchemaError as error:
        return f"at {'.'.join(map(str, error.absolute_path)) or 'its top'}, {error.message}"
    except RecursionError:
        return None
    return None


def _nodes(node: object, *, names: bool = False) -> Iterator[Json]:
    """The schema and those inside it. With `names`, the keys of `node` are not keywords."""
    if isinstance(node, list):
        for item in node:
            yield from _nodes(item)
    elif isinstance(node, dict):
        if not names:
            yield node
        for key, child in node.items():
            if names or key not in _DATA_KEYWORDS:
                yield from _nodes(child, names=not names and key in ("properties", "$defs", "definitions"))


def _plain(node: object) -> Any:
    """A copy without $schema, on meeting which the library would go back to its unbounded validator."""
    if isinstance(node, dict):
        return {k: _plain(v) for k, v in node.items() if k != "$schema" or not isinstance(v, str)}
    return [_plain(item) for item in node] if isinstance(node, list) else node


@functools.cache
def _bounded(draft: Any) -> Any:
    keywords = draft.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
    }
    return extend(draft, {name: _timed(keyword) for name, keyword in keywords.items()})  # type: ignore[no-untyped-call]


def _timed(keyword: Keyword) -> Keyword:
    def apply(validator: Any, setting: Any, value: Any, node: Json) -> Any:
        _check_deadline()
        return keyword(validator, setting, value, node)

    return apply


def _check_deadline() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError


def _matches(pattern: str, text: str) -> bool:
    _check_deadline()
    return matches(pattern, text)


def _pattern(validator: Any, pattern: str, value: Any, node: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("does not match the pattern")


def _pattern_properties(
    validator: Any, by_pattern: Json, value: Any, node: Json
) -> Iterator[ValidationError]:
    for pattern, name in itertools.product(by_pattern, value if isinstance(value, dict) else ()):
        if _matches(pattern, name):
            yield from validator.descend(value[name], by_pattern[pattern], path=name)


def _additional_properties(validator: Any, rest: Any, value: Any, node: Json) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        patterns = node.get("patternProperties", ())
        if name in node.get("properties", ()) or any(_matches(pattern, name) for pattern in patterns):
            continue
        if rest is False:
            yield ValidationError("has a member that is not allowed")
        else:
            yield from validator.descend(value[name], rest, path=name)


def _multiple_of(validator: Any, step: float, value: Any, node: Json) -> Iterator[ValidationError]:
    """In decimal, as JSON is written: in binary, 0.3 is no multiple of 0.1."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError("is not a multiple of the step")
