"""The differences between two versions of a device's API."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from hil.api.schema_changes import SchemaComparison, renamed_members
from hil.api.snapshot import KINDS, Api, Items
from hil.json_values import as_object
from hil.text import printable

Item = dict[str, Any]


class ApiChange(NamedTuple):
    """One difference. `path` is what a profile's `varies` matches, such as tools/set_volume/volume."""

    path: str
    text: str
    breaks: bool


def api_changes(old: Api, new: Api, varies: Iterable[str] = ()) -> list[ApiChange]:
    """Those that break clients come first."""
    found = [
        *_compare_sets("revision", "revisions", old.revisions, new.revisions),
        *_compare_sets("capability", "capabilities", old.capabilities, new.capabilities),
    ]
    for kind in KINDS:
        if (before := getattr(old, kind)) is not None and (after := getattr(new, kind)) is not None:
            found += _compare_items(kind, before, after)
    patterns = [each + tail for each in varies for tail in ("", "/*", ".*")]
    kept = [each for each in found if not any(fnmatchcase(each.path, pattern) for pattern in patterns)]
    return sorted(
        (each._replace(text=printable(each.text)) for each in kept), key=lambda each: not each.breaks
    )


def _compare_sets(noun: str, kind: str, old: list[str], new: list[str]) -> Iterator[ApiChange]:
    for names, others, verb in ((old, new, "gone"), (new, old, "new")):
        odd = set(names) - set(others)
        for name in sorted(odd):
            if name.rpartition(".")[0] not in odd:  # the parts of a capability go with it
                yield ApiChange(f"{kind}/{name}", f"The {noun} {name} is {verb}.", verb == "gone")


def renames(old: Items, new: Items) -> dict[str, str]:
    """Each item that is gone, to a new one that is like it."""
    found: dict[str, str] = {}
    gone = [name for name in old if name not in new]
    added = [name for name in new if name not in old][:100]
    # A new name often comes with new words in the description, or with other arguments.
    for likeness in (_identity, _description, _arguments):
        for name in list(gone):
            if not (old[name] and (mark := likeness(old[name]))):
                continue
            heirs = [other for other in added if likeness(new[other]) == mark]
            is_only_pair = len(heirs) == 1 and sum(likeness(old[other]) == mark for other in gone) == 1
            if is_only_pair or (heirs and likeness is _identity):
                found[name] = heirs[0]
                gone.remove(name)
                added.remove(heirs[0])
    return found


def argument_renames(old: Items, new: Items) -> dict[str, dict[str, str]]:
    """For each tool, by its new name: what it now calls the arguments that it or another tool has renamed."""
    renamed = renames(old, new)
    pairs = {renamed.get(name, name): tool for name, tool in old.items() if renamed.get(name, name) in new}
    own = {
        name: renamed_members(as_object(tool.get("inputSchema")), as_object(new[name].get("inputSchema")))
        for name, tool in pairs.items()
    }
    lost = [argument for each in own.values() for argument in each]
    kept = {
        name: {each: each for each in lost if each in as_object(_arguments(tool))}
        for name, tool in pairs.items()
    }
    return {name: names for name in pairs if (names := kept[name] | own[name])}


def _identity(item: Item) -> object:
    """The other members of a tool differ between revisions."""
    return (item.get("description"), item["inputSchema"]) if "inputSchema" in item else item


def _description(item: Item) -> object:
    return item.get("description")


def _arguments(item: Item) -> object:
    return as_object(item.get("inputSchema")).get("properties")


def _compare_items(kind: str, old: Items, new: Items) -> Iterator[ApiChange]:
    noun, renamed = kind.removesuffix("s"), renames(old, new)
    for name, before in old.items():
        path, subject = f"{kind}/{name}", f"{noun} {name}"
        if name not in new:
            fate = f"was renamed to {renamed[name]}" if name in renamed else "is gone"
            yield ApiChange(path, f"The {subject} {fate}.", True)
        if (now := renamed.get(name, name)) in new:
            yield from _compare_item(path, subject, before, new[now])
    added = [name for name in new if name not in old and name not in renamed.values()]
    yield from (ApiChange(f"{kind}/{name}", f"The {noun} {name} is new.", False) for name in added)


def _compare_item(path: str, subject: str, old: Item, new: Item) -> Iterator[ApiChange]:
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        changes = []
        if key == "outputSchema" and not (before and after):
            changes = [
                ApiChange(
                    path, f"The outputSchema of the {subject} is {'gone' if before else 'new'}.", bool(before)
                )
            ]
        elif key in ("inputSchema", "outputSchema"):
            changes = _compare_schemas(
                path, subject, as_object(before), as_object(after), key == "outputSchema"
            )
        elif key == "arguments":
            changes = _compare_schemas(path, subject, _as_schema(before), _as_schema(after), False)
        elif text := _lost_promise(as_object(before), as_object(after)):
            changes = [ApiChange(path, f"The {subject} {text}.", True)]
        yield from changes or [ApiChange(path, f"The {key} of the {subject} changed.", False)]


def _compare_schemas(path: str, subject: str, old: Item, new: Item, is_output: bool) -> list[ApiChange]:
    noun, whole = ("output field", "output") if is_output else ("argument", "input")
    return [
        ApiChange(
            f"{path}/{field}", f"The {f'{noun} {field}' if field else whole} of the {subject} {text}.", breaks
        )
        for field, text, breaks in SchemaComparison(old, new, is_output=is_output).differences()
    ]


def _lost_promise(old: Item, new: Item) -> str | None:
    """For a tool's `annotations` or `execution`."""
    if old.get("readOnlyHint") is True and new.get("readOnlyHint") is not True:
        return "is no longer marked read-only (readOnlyHint)"
    before, after = (each.get("taskSupport", "forbidden") for each in (old, new))
    return f"has the taskSupport {after}, not {before}" if after not in (before, "optional") else None


def _as_schema(arguments: object) -> Item:
    """A prompt's arguments, in the form that a tool's have."""
    listed = [each for each in arguments if isinstance(each, dict)] if isinstance(arguments, list) else []
    return {
        "properties": {str(each.get("name")): each for each in listed},
        "required": [str(each.get("name")) for each in listed if each.get("required") is True],
    }
