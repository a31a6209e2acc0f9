"""Cursor pagination."""

import hashlib
from collections.abc import Mapping

from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, required
from hil.sim.engine.session import Call


class Pages:
    """Splits lists into pages."""

    def __init__(self) -> None:
        self.sizes = {"tools": 8}
        self.default_size = 2

    def page(self, call: Call, member: str, items: Mapping[int, Json]) -> Json:
        """One page of `items`. Their keys rise and are never reused, so a cursor survives removals."""
        start = self.position(member, required(call.params, "cursor", str)) if "cursor" in call.params else 0
        keys = [key for key in items if key >= start]
        size = self.sizes.get(member, self.default_size)
        result: Json = {member: [items[key] for key in keys[:size]]}
        if len(keys) > size:
            result["nextCursor"] = self.cursor(member, keys[size])
        return result

    def cursor(self, member: str, position: int) -> str:
        return f"{position}.{hashlib.sha256(f'{member} {position}'.encode()).hexdigest()[:8]}"

    def position(self, member: str, cursor: str) -> int:
        number = cursor.partition(".")[0]
        if not number.isdecimal() or cursor != self.cursor(member, int(number)):
            raise RpcError(INVALID_PARAMS, "Invalid params: unknown cursor")
        return int(number)
