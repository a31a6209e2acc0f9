"""Reading the resources that a device lists."""

from hil.client.reply import Reply, objects
from hil.device.context import CheckContext
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.offerings import wants_more
from suites.support.tool_survey import full_client

QUICK_READS = 40
NIGHTLY_READS = 1000
WEB = ("https://", "http://")  # the client may be meant to fetch these itself


def read_listed(context: CheckContext) -> list[tuple[Json, Reply]]:
    """Listed resources, from both ends of a long list, each with the reply to reading it."""
    return context.once(_read_listed)


def contents(reply: Reply) -> list[Json]:
    return objects(dig(reply.message, "result", "contents"))


def _read_listed(context: CheckContext) -> list[tuple[Json, Reply]]:
    mcp = full_client(context) if context.stateless else context.connect()  # a read may ask for input
    resources = [resource for resource in mcp.resources() if not resource["uri"].startswith(WEB)]
    limit = NIGHTLY_READS if context.settings.nightly else QUICK_READS
    del resources[limit // 2 : -limit // 2]
    found = [(resource, mcp.request("resources/read", {"uri": resource["uri"]})) for resource in resources]
    if any(reply.is_error for _, reply in found):  # it may have gone since the list was read
        pages = mcp.pages("resources/list")
        still = [item.get("uri") for page in pages for item in objects(page.get("resources"))]
        found = [(resource, reply) for resource, reply in found if resource["uri"] in still]
    context.release(mcp)
    return [(resource, reply) for resource, reply in found if not wants_more(reply)]
