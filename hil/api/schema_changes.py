"""How two versions of a tool's JSON Schema differ, for a client that was written against the first."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from hil.json_values import as_object

Schema = dict[str, Any]

_ANY_TYPE = frozenset(("null", "boolean", "integer", "number", "string", "array", "object"))
_RETYPED = "has the type"
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_MAX_DEPTH = 12
_MAX_STEPS = 20_000  # $refs and alternatives can multiply without end
_LOWER, _UPPER = ("minLength", "minItems", "minProperties"), ("maxLength", "maxItems", "maxProperties")


class Difference(NamedTuple):
    """One difference, at a field such as `colour.red`. The schema's root is the field ``."""

    field: str
    text: str
    breaks: bool


class SchemaComparison:
    """Arguments break a client when they narrow, and results when they lose or retype a field."""

    def __init__(self, old: Schema, new: Schema, *, is_output: bool) -> None:
        self._old, self._new, self._is_output = old, new, is_output
        self._steps = 0

    def differences(self) -> list[Difference]:
        return list(dict.fromkeys(self._compare(self._old, self._new, "", 0)))

    def _compare(self, old: object, new: object, field: str, depth: int) -> list[Difference]:
        self._steps += 1
        if depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            return []
        olds, news = _alternatives(old, self._old), _alternatives(new, self._new)
        table = [[list(self._compare_plain(a, b, field, depth)) for b in news] for a in olds]
        # Each argument that was valid must still be, and each new result must be one that was promised.
        rows = [list(column) for column in zip(*table, strict=True)] if self._is_output else table
        return [each for row in rows for each in min(row, key=_distance)]

    def _compare_plain(self, old: Schema, new: Schema, field: str, depth: int) -> Iterator[Difference]:
        before, after = _types(old), _types(new)
        if before != after:
            breaks = not (after <= before if self._is_output else before <= after)
            yield Difference(field, f"{_RETYPED} {_type_names(after)}, not {_type_names(before)}", breaks)
            if breaks:
                return
        for text, narrows in _constraints(old, new):
            yield Difference(field, text, narrows and not self._is_output)
        yield from self._compare_members(old, new, field, depth)
        if "items" in old or "items" in new:
            yield from self._compare(old.get("items"), new.get("items"), f"{field}[]", depth + 1)
        yield from self._compare_map(old, new, field, depth)

    def _compare_map(self, old: Schema, new: Schema, field: str, depth: int) -> Iterator[Difference]:
        """The members that have no name in the schema, as in a map from pin to level."""
        before, after = (each.get("additionalProperties", True) for each in (old, new))
        if (before is False) != (after is False):
            was_map = isinstance(before, dict) or not _members(old)
            closed = after is False
            text = "takes no other members now" if closed else "may have other members now"
            yield Difference(field, text, closed and was_map and bool(field) and not self._is_output)
        elif isinstance(before, dict) or isinstance(after, dict):
            yield from self._compare(before, after, f"{field}.*" if field else "*", depth + 1)

    def _compare_members(self, old: Schema, new: Schema, field: str, depth: int) -> Iterator[Difference]:
        before, after = _members(old), _members(new)
        for lost, heir in renamed_members(old, new).items():
            yield Difference(f"{field}.{lost}" if field else lost, f"was renamed to {heir}", True)
            del before[lost], after[heir]
        for name in {**before, **after}:
            inner = f"{field}.{name}" if field else name
            was_required, is_required = name in _list(old, "required"), name in _list(new, "required")
            if name not in after:
                yield Difference(inner, "is gone", True)
            elif name not in before:
                breaks = is_required and not self._is_output
                yield Difference(inner, "is new, and required" if breaks else "is new", breaks)
            else:
                if was_required != is_required:
                    text = "is now required" if is_required else "is now optional"
                    yield Difference(inner, text, is_required != self._is_output)
                yield from self._compare(before[name], after[name], inner, depth + 1)


def renamed_members(old: Schema, new: Schema) -> dict[str, str]:
    """The only member that is gone, to the only new one, if their schemas are equal."""
    before, after = _members(old), _members(new)
    gone, added = before.keys() - after.keys(), after.keys() - before.keys()
    if len(gone) == len(added) == 1 and before[lost := gone.pop()] == after[heir := added.pop()]:
        return {lost: heir}
    return {}


def _distance(differences: list[Difference]) -> tuple[bool, bool, int]:
    retyped = any(each.breaks and each.text.startswith(_RETYPED) for each in differences)
    return any(each.breaks for each in differences), retyped, len(differences)


def _alternatives(schema: object, root: Schema) -> list[Schema]:
    """Without $ref, allOf, anyOf and oneOf. Alternative constants become one enum."""
    plain = _merged(schema, root, _MAX_DEPTH)
    options = [_merged(each, root, _MAX_DEPTH) for each in _list(plain, "anyOf") or _list(plain, "oneOf")]
    if options and all("const" in each for each in options):
        return [plain | {"enum": [each["const"] for each in options]}]
    return [_joined(plain, each) for each in options[:50]] or [plain]


def _merged(schema: object, root: Schema, depth: int) -> Schema:
    if not isinstance(schema, dict) or depth == 0:
        return {}
    target: Any = None
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        target = root
        for part in reference.split("/")[1:]:
            target = (
                target.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            )
    merged = schema
    for each in filter(None, [target, *_list(schema, "allOf")[:20]]):
        merged = _joined(_merged(each, root, depth // 2), merged)
    return merged


def _joined(one: Schema, other: Schema) -> Schema:
    properties = {**as_object(one.get("properties")), **as_object(other.get("properties"))}
    required = [*_list(one, "required"), *_list(other, "required")]
    return one | other | {"properties": properties, "required": required}


def _constraints(old: Schema, new: Schema) -> Iterator[tuple[str, bool]]:
    """Each constraint that changed, and whether it now admits less."""
    before, after = _values(old), _values(new)
    if before is not None and after is not None:
        if lost := [value for value in before if value not in after]:
            yield f"no longer has the value {', '.join(lost)}", True
        if added := [value for value in after if value not in before]:
            yield f"has the new value {', '.join(added)}", False
    elif before != after:
        yield (
            (f"is now limited to {', '.join(after or ())}", True)
            if before is None
            else ("has no enum now", False)
        )
    for name, sign in (("minimum", 1), ("maximum", -1)):
        if (was := _bound(old, name, sign)) != (now := _bound(new, name, sign)):
            yield f"has the {name} {_shown(now, sign)}, not {_shown(was, sign)}", now > was
    for names, sign, default in ((_LOWER, 1, 0), (_UPPER, -1, math.inf)):
        for name in names:
            if (a := _number(old, name, default)) != (b := _number(new, name, default)):
                yield (
                    f"has the {name} {new.get(name, 'none')}, not {old.get(name, 'none')}",
                    sign * b > sign * a,
                )
    if (a := _number(old, "multipleOf", 0)) != (b := _number(new, "multipleOf", 0)):
        yield f"has the multipleOf {b or 'none'}, not {a or 'none'}", bool(b) and not (a and a % b == 0)
    for name in ("pattern", "uniqueItems"):  # any other pattern may admit less
        if (old.get(name) or None) != (new.get(name) or None):
            yield f"has the {name} {new.get(name, 'none')}, not {old.get(name, 'none')}", bool(new.get(name))
    for name in ("description", "title", "default", "format"):
        if old.get(name) != new.get(name):
            yield f"has another {name}", False


def _bound(schema: Schema, name: str, sign: int) -> tuple[float, bool]:
    """The tighter of the two forms, signed so that a greater one admits less, and whether it is exclusive."""
    exclusive = f"exclusive{name.capitalize()}"
    plain = sign * _number(schema, name, -sign * math.inf), schema.get(exclusive) is True
    value, is_exclusive = max(plain, (sign * _number(schema, exclusive, -sign * math.inf), True))
    if abs(value) == math.inf:
        return value, False
    if _types(schema) == {"integer"}:
        return (math.floor(value) + 1 if is_exclusive else math.ceil(value)), False
    return value, is_exclusive


def _shown(bound: tuple[float, bool], sign: int) -> str:
    return "none" if abs(bound[0]) == math.inf else f"{sign * bound[0]}{' (exclusive)' * bound[1]}"


def _types(schema: Schema) -> frozenset[str]:
    declared = schema.get("type") or [_JSON_TYPES.get(type(each), "null") for each in _list(schema, "enum")]
    names = {
        each for each in (declared if isinstance(declared, list) else [declared]) if isinstance(each, str)
    }
    return frozenset(names | ({"integer"} if "number" in names else set())) or _ANY_TYPE


def _type_names(types: frozenset[str]) -> str:
    named = types - {"integer"} if "number" in types else types
    return "any" if types == _ANY_TYPE else " or ".join(sorted(named))


def _values(schema: Schema) -> list[str] | None:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    return (
        [json.dumps(each, sort_keys=True, ensure_ascii=False) for each in values]
        if isinstance(values, list)
        else None
    )


def _members(schema: Schema) -> Schema:
    required = [name for name in _list(schema, "required") if isinstance(name, str)]
    return dict.fromkeys(required) | as_object(schema.get("properties"))


def _number(schema: Schema, key: str, default: float) -> float:
    value = schema.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else default


def _list(schema: Schema, key: str) -> list[Any]:
    return value if isinstance(value := schema.get(key), list) else []
