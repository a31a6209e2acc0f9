"""Follows a list's cursors, within limits."""

from hil.client.connection import Connection
from hil.client.finding import Finding
from hil.errors import Blocked, NoReply
from hil.wire.jsonrpc import Json, encode

MAX_PAGES = 200
MAX_LIST_BYTES = 8 * 2**20  # all pages of one list together


def walk_pages(mcp: Connection, method: str) -> list[Json]:
    pages = [_first_page(mcp, method)]
    size = 0
    cursors: list[str] = []
    problem = None
    while isinstance(cursor := pages[-1].get("nextCursor"), str):
        if len(pages) >= MAX_PAGES or (cursor in cursors and pages[-1] in pages[:-1]):
            problem = f"{method} never reaches a last page."
            break
        if (size := size + len(encode(pages[-1]))) > MAX_LIST_BYTES:
            problem = f"{method} passes the tester's limit of {MAX_LIST_BYTES >> 20} MiB for a list."
            break
        reply = mcp.request(method, {"cursor": cursor})
        if not cursor and (cursor in cursors or reply.is_error or reply.result in pages):
            break  # it is meant as the end, which has a check of its own
        cursors.append(cursor)
        if reply.is_error:
            problem = f"{method} refuses its own nextCursor with {reply.summary}."
            break
        pages.append(reply.result)
    if cursors:
        mcp.transcript.judge("pagination.ends", method, problem)
    return [page for index, page in enumerate(pages) if page not in pages[:index]]


def _first_page(mcp: Connection, method: str) -> Json:
    requirement = f"{method.partition('/')[0]}.list"
    sent = mcp.start(method)
    try:
        reply = mcp.reply_to(sent)
    except NoReply as error:
        raise Blocked(Finding(str(error), sent), requirement="jsonrpc.request-answered") from None
    if reply.is_error and method == "resources/templates/list":
        return {}  # nothing obliges a server to have templates
    if reply.is_error:
        raise Blocked(Finding(f"{method} got {reply.summary}.", reply), requirement=requirement)
    return reply.result
