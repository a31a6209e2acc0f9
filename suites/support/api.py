"""Reading what a device offers."""

import contextlib
from typing import Any

from hil.api.snapshot import Api, Items, capability_paths
from hil.client.session import LISTS, ClientSession
from hil.device.context import CheckContext
from hil.errors import Blocked
from hil.text import SECRETS

_METHODS = {
    "tools": "tools/list",
    "resources": "resources/list",
    "templates": "resources/templates/list",
    "prompts": "prompts/list",
}
_NOT_API = ("_meta", "size", "lastModified")  # they describe the content of the moment


def read_api(context: CheckContext) -> Api:
    """In the newest revision with a handshake, so that adding one without does not change the view."""
    if context.has_handshake():
        context.require_handshake()
    mcp = context.connect()
    lists = {kind: _items(mcp, method) for kind, method in _METHODS.items()}
    if None in lists.values() and not any(lists.values()):
        # Raises again. There is nothing to record, and other revisions would only fail as slowly.
        mcp.listing(next(_METHODS[kind] for kind, items in lists.items() if items is None))
    context.release(mcp)
    revisions = context.agreed_revisions()
    return Api.model_validate(
        _storable({"revisions": revisions, "capabilities": capability_paths(mcp.capabilities), **lists})
    )


def _items(mcp: ClientSession, method: str) -> Items | None:
    capability, _, key = LISTS[method]
    if not mcp.declares(capability):
        return {}
    with contextlib.suppress(Blocked):
        return {item[key]: _without(item, key, *_NOT_API) for item in mcp.listing(method)}
    return None


def _without(item: dict[str, Any], *keys: str) -> dict[str, Any]:
    kept = {key: value for key, value in item.items() if key not in keys}
    if isinstance(annotations := kept.get("annotations"), dict):
        kept["annotations"] = _without(annotations, *_NOT_API)
    return kept


def _storable(value: Any) -> Any:
    """Without secrets, and without the lone surrogates that UTF-8 cannot hold."""
    if isinstance(value, dict):
        return {_storable(key): _storable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_storable(each) for each in value]
    return SECRETS.mask(value).encode(errors="backslashreplace").decode() if isinstance(value, str) else value
