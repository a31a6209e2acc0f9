"""Reading the resources that a device lists."""

import contextlib

from hil.client.reply import Reply, Sent, objects
from hil.client.session import ClientSession
from hil.device.context import UNANSWERED, CheckContext
from hil.errors import Blocked, CheckPrevented
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.offerings import ask_each, wants_more
from suites.support.full_client import full_client

QUICK_READS = 40
NIGHTLY_READS = 1000
WEB = ("https://", "http://")  # the client may be meant to fetch these itself


def attempted_reads(context: CheckContext) -> list[tuple[Json, Sent]]:
    """Listed resources, from both ends of a long list, each with the request that read it."""
    context.require("resources")
    return context.once(_read_listed)


def read_listed(context: CheckContext) -> list[tuple[Json, Reply]]:
    """Those of `attempted_reads` that got a reply."""
    return [(resource, sent.replies[0]) for resource, sent in attempted_reads(context) if sent.replies]


def require_a_reply_to_a_read(context: CheckContext) -> None:
    """The control for an odd read that got no reply."""
    reads = [sent for _, sent in attempted_reads(context)]
    if reads and not any(sent.replies or sent.refused or sent.unreadable for sent in reads):
        raise CheckPrevented(blocked_by=UNANSWERED)


def readable_uri(context: CheckContext, mcp: ClientSession) -> str | None:
    """That of the smallest resource that was read, for checks that need any."""
    with contextlib.suppress(Blocked):
        reads = read_listed(context) if mcp.declares("resources") else []
        sizes = {resource["uri"]: len(str(reply.message)) for resource, reply in reads if contents(reply)}
        return min(sizes, key=sizes.__getitem__, default=None)
    return None


def templates_if_listed(mcp: ClientSession) -> list[Json]:
    """For checks that can do without them."""
    with contextlib.suppress(Blocked):
        return mcp.resource_templates()
    return []


def contents(reply: Reply) -> list[Json]:
    return objects(dig(reply.message, "result", "contents"))


def _read_listed(context: CheckContext) -> list[tuple[Json, Sent]]:
    def connect() -> ClientSession:
        return full_client(context) if context.stateless else context.connect()  # a read may ask for input

    resources = [each for each in _listed(context) if not each["uri"].startswith(WEB)]
    limit = NIGHTLY_READS if context.settings.nightly else QUICK_READS
    del resources[limit // 2 : -limit // 2]
    asked = ask_each(context, connect, "resources/read", [{"uri": each["uri"]} for each in resources])
    found = list(zip(resources, asked, strict=True))
    if any(sent.refused for sent in asked):  # it may have gone since the list was read
        still = [each["uri"] for each in _listed(context, anew=True)]
        found = [(resource, sent) for resource, sent in found if resource["uri"] in still]
    return [(resource, sent) for resource, sent in found if not any(map(wants_more, sent.replies))]


def _listed(context: CheckContext, *, anew: bool = False) -> list[Json]:
    mcp = context.connect()
    resources = mcp.listing_now("resources/list") if anew else mcp.resources()
    context.release(mcp)
    return resources
