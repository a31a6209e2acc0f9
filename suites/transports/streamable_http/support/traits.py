"""The ways in which a real client's opening differs from the tester's own. Each can be tried alone."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from hil.client.session import CLIENT_INFO
from hil.wire.clients import Opening
from hil.wire.jsonrpc import Json


@dataclass(frozen=True)
class Style:
    """How a client speaks. The defaults are the tester's own ways."""

    revision: str
    headers: dict[str, str] = field(default_factory=dict)
    capabilities: Json = field(default_factory=dict)
    info: Json = field(default_factory=CLIENT_INFO.copy)
    lower_case: str = ""  # a pattern for the header names that are sent so
    first_id: int | None = None
    string_ids: bool = False
    id_last: bool = False
    chunked: bool = False
    probes: bool = False
    version_at_once: bool = False
    listens: bool = False
    progress_token: bool = False
    every_list: bool = False

    def having(self, *traits: "Trait") -> "Style":
        style = self
        for name, value in (change for trait in traits for change in trait.changes.items()):
            merged = getattr(style, name) | value if isinstance(value, dict) else value
            style = replace(style, **{name: merged})
        return style


@dataclass(frozen=True)
class Trait:
    """One such difference."""

    what: str  # completes "With ..."
    fix: str
    changes: dict[str, Any] = field(compare=False)
    checked_by: str | None = None  # the requirement whose own check tries it on a single request

    @property
    def only_adds_bytes(self) -> bool:
        return self.changes.keys() <= {"headers", "capabilities", "info"}


H2C_OFFER = {
    "Connection": "Upgrade, HTTP2-Settings",
    "Upgrade": "h2c",
    "HTTP2-Settings": "AAEAAEAAAAIAAAAAAAMAAAAAAAQBAAAAAAUAAEAA",
}
_ANY_CASE = "match header names in any letter case"
HABITS = {
    "lower-case-headers": Trait(
        "header names in lower case", _ANY_CASE, {"lower_case": "."}, "http.header-case"
    ),
    "lower-case-mcp-headers": Trait(
        "MCP's header names in lower case",
        _ANY_CASE,
        {"lower_case": "mcp-|accept$|content-type"},
        "http.header-case",
    ),
    "id-zero": Trait(
        "ids that start at 0 in each session",
        "take any id that is new in its session",
        {"first_id": 0},
        "jsonrpc.response-id",
    ),
    "string-ids": Trait(
        "strings as ids", "copy the id, whatever its type", {"string_ids": True}, "jsonrpc.any-id"
    ),
    "id-last": Trait(
        "the id after the params", "use a JSON parser", {"id_last": True}, "jsonrpc.any-spelling"
    ),
    "chunked": Trait("a chunked body", "read chunked bodies", {"chunked": True}, "http.chunked-body"),
    "charset": Trait(
        "a charset in Content-Type",
        "compare only the media type",
        {"headers": {"Content-Type": "application/json; charset=utf-8"}},
        "http.media-type-forms",
    ),
    "offers-h2c": Trait(
        "the header Upgrade: h2c", "ignore the offer", {"headers": H2C_OFFER}, "http.upgrade-ignored"
    ),
    "probes": Trait(
        "server/discover sent first", "refuse it with an error", {"probes": True}, "fallback.discovery-probe"
    ),
    "version-header-at-once": Trait(
        "its newest MCP-Protocol-Version on initialize",
        "let the body of initialize decide the version",
        {"version_at_once": True},
    ),
    "listens": Trait("a GET after the handshake", "keep the session, whatever a GET gets", {"listens": True}),
    "progress-token": Trait(
        "a progressToken on tools/list", "ignore _meta", {"progress_token": True}, "general.unknown-members"
    ),
    "asks-for-every-list": Trait(
        "requests for resources and prompts, declared or not",
        "answer them with an error, and go on",
        {"every_list": True},
    ),
}


def traits_of(opening: Opening) -> list[Trait]:
    revision, info = opening.revision, opening.info
    traits = [
        Trait(
            f"the protocolVersion {revision}",
            "answer with a version that the device has",
            {"revision": revision},
        )
    ]
    traits += [HABITS[name] for name in opening.habits]
    traits += [
        Trait(
            f"the header {name}: {value}",
            "ignore that header, or honour it in full",
            {"headers": {name: value}},
        )
        for name, value in opening.headers.items()
    ]
    traits += [
        Trait(
            f'the capability "{name}": {json.dumps(value)}',
            "ignore what is unknown",
            {"capabilities": {name: value}},
        )
        for name, value in opening.capabilities.items()
    ]
    if info:
        traits.append(Trait(f"the clientInfo of {info['name']}", "take any clientInfo", {"info": info}))
    return traits
