"""A session table that our own sessions have filled is no fault of the check that meets it."""

import time

from hil.client.session import TABLE_IS_FULL
from hil.client.transcript import Entry
from hil.device.context import CheckContext
from hil.device.probe import probe
from hil.wire.jsonrpc import dig

TABLE_RECOVERS = "session.table-recovers"

_FREEING_S = 1.0  # firmware may free ended sessions on a timer
_STAYS_FULL = "After its sessions were deleted, the device still has no room for a new one."


def met_a_full_table(context: CheckContext) -> bool:
    """Whether the device turned a request away, as it is full of sessions that a DELETE does not end."""
    entries = list(context.transcript.entries)
    refusals = [at for at, entry in enumerate(entries) if _says_it_is_full(entry)]
    capacity = context.device.capacity
    if not refusals or capacity.keeps_sessions:
        return bool(refusals)
    if context.transport != "streamable-http" or context.stateless or not _stays_full(context):
        return False
    capacity.keeps_sessions = True
    if not context.device.endpoints[context.transport].observed.unread_openings:  # or those may be why
        exchange = entries[max(refusals[0] - 1, 0) : refusals[0] + 2]
        context.transcript.judge(TABLE_RECOVERS, "deleted sessions", _STAYS_FULL, exchange)
    return True


def _stays_full(context: CheckContext) -> bool:
    device, endpoint = context.device, context.device.endpoints[context.transport]
    if not endpoint.observed.deleted_sessions:
        return False
    context.close_sessions()
    device.end_spare_session()
    for pause in (0, _FREEING_S):
        time.sleep(pause)
        result = probe(context.transport, endpoint, endpoint.timeout)
        said = f"{result.delivery.describe()} {dig(result.reply and result.reply.message, 'error')}"
        if result.has_result or not (result.status == 503 or TABLE_IS_FULL.search(said)):
            return False
    return True


def _says_it_is_full(entry: Entry) -> bool:
    is_worded = '"result"' not in entry.text and TABLE_IS_FULL.search(entry.text)
    return entry.label == "received" and bool(entry.text.startswith("HTTP 503") or is_worded)
