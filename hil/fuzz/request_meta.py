"""The _meta that a revision without a handshake wants in each request.

It is added as a case is sent, so cases look the same in every revision, and shrinking leaves it alone.
"""

from hil.fuzz.spans import kind_of, spans
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json


def stamped(payload: bytes, fields: Json) -> bytes:
    """A request that has such fields of its own, and anything that is no request, stays as it is."""
    if not fields or b"io.modelcontextprotocol/" in payload:
        return payload
    found = {span.path: span for span in spans(payload) if len(span.path) <= 2}
    if ("id",) not in found or ("method",) not in found:
        return payload
    addition = jsonrpc.encode(fields)[1:-1]
    path: tuple[str, ...] = ("params", "_meta")
    while path not in found:
        path, addition = path[:-1], b'"%b":{%b}' % (path[-1].encode(), addition)
    if kind_of(holder := found[path].text(payload)) != "object":
        return payload
    members = filter(None, [holder[1:-1].strip(), addition])
    return found[path].replaced(payload, b"{%b}" % b",".join(members))
