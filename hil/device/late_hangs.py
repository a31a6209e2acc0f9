"""Tracing a hang to its request. It shows on all that follow, and may itself follow a reply."""

import re
import time
from dataclasses import replace
from itertools import dropwhile

from hil.client.transcript import MAX_ENTRY_CHARS, Entry
from hil.device.context import CheckContext
from hil.device.late_crashes import Culprit, does_work, late_window
from hil.device.request_log import tool_of
from hil.text import printable
from hil.transports.first_requests import EITHER, TOOL_CALL

_AT_ONCE_S = 1.0
_HARMLESS = re.compile(
    r'HTTP DELETE|\{"jsonrpc":"2.0",("id":\d+,)?"method":'
    r'"(initialize|notifications/initialized|ping|\w+/list)"'
)


def first_unanswered(entries: list[Entry]) -> list[Entry]:
    """The first request since the device was last heard, with the notes on it."""
    exchange: list[Entry] = []
    for entry in dropwhile(lambda each: each.label != "sent", entries[_start_of_silence(entries) :]):
        if entry.label == "sent" and exchange and not _is_about_the_same(exchange[-1], entry):
            break
        exchange.append(entry)
    return exchange


def answered_just_before(entries: list[Entry], unanswered: list[Entry]) -> list[Entry]:
    """The tool call before it, if that was so recent that it may be the cause instead."""
    since, until = unanswered[0].seconds - _AT_ONCE_S, unanswered[0].seconds
    calls = [each for each in entries if each.label == "sent" and '"tools/call"' in each.text]
    return [replace(each, label="earlier") for each in calls if since <= each.seconds < until][-1:]


def is_harmless(sent: str) -> bool:
    """Whether it is of a kind that nearly every test sends."""
    return _HARMLESS.match(sent) is not None


def was_heard(context: CheckContext) -> bool:
    """Whether the device answered anything in this test."""
    return _start_of_silence(list(context.transcript.entries)) > 0


def answered_before_hang(context: CheckContext, started: float, suspects: list[Culprit]) -> Culprit | None:
    """The call that the device answered, if what it then left unanswered has done no harm before.

    Only the time points to it. `suspects` are the shared requests that it has never answered.
    """
    entries, log = list(context.transcript.entries), context.device.requests
    heard = entries[: _start_of_silence(entries)]
    unheard = next((entry.text for entry in first_unanswered(entries)), None)
    if unheard and (not is_harmless(unheard) or any(f'"{each.shared}"' in unheard for each in suspects)):
        return None
    texts = {entry.text for entry in heard if entry.label == "sent"}
    own = log.between(started, time.monotonic())
    answered = [each for each in own if printable(each.payload, MAX_ENTRY_CHARS) in texts]
    if not (calls := list(filter(does_work, answered))):
        return None
    silent_at = next((each.at for each in own if each.at > answered[-1].at), answered[-1].at)
    is_at_once = calls[-1] is answered[-1] and silent_at - calls[-1].at <= _AT_ONCE_S
    first_calls = {
        tool: each
        for each in (calls[-1:] if is_at_once else calls)
        if (tool := tool_of(each.payload)) and each.sender.is_packaged
        if log.first_calls[tool] >= max(started, silent_at - late_window(context.device))
    }
    if first_calls:
        return Culprit([*first_calls.values()][-1], False, TOOL_CALL + EITHER.join(first_calls))
    return Culprit(calls[-1], confirmed=False) if is_at_once else None


def _start_of_silence(entries: list[Entry]) -> int:
    """Remarks on a connection are in brackets."""
    heard = (at for at, each in enumerate(entries) if each.label == "received" and each.text[:1] != "(")
    return max(heard, default=-1) + 1


def _is_about_the_same(entry: Entry, following: Entry) -> bool:
    is_note = entry.text.startswith("HTTP POST") or entry.text.endswith("on a new connection")
    return entry.label == "sent" and (is_note or following.text.startswith("with "))
