"""A finding as an outcome, with the ways to send it again."""

import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from hil.client.session import initialize_params
from hil.config.addresses import parse_url
from hil.device.context import CheckContext
from hil.device.late_crashes import does_work
from hil.fuzz.investigator import Finding
from hil.fuzz.request_meta import stamped
from hil.fuzz.steps import ID, MAIN, STRANGER, TASK, Case, Step
from hil.fuzz.surface import Surface
from hil.fuzz.target import ACCEPTED
from hil.report.results import Outcome, Traffic
from hil.text import MASK, printable
from hil.transports.http.client import merge_headers
from hil.verdict.sightings import FUZZ_CASE, NOT_REPRODUCED
from hil.wire import jsonrpc, mcp_headers

_MAX_STEPS = 12
_MAX_CURL_BYTES = 5000
_FRESH_ID = re.compile(r'(?:(?<="id":)|(?<="id": ))\d{6}\b')
_RUN = re.compile(r"(.)\1{39,}")


def outcome_of(
    finding: Finding, context: CheckContext, surface: Surface, saved: Path | None, replay_options: list[str]
) -> Outcome:
    symptom = finding.symptom
    label = "input" if finding.confirmed else "last sent"
    traffic = [(label, printable(_described(step), 2000)) for step in shown_steps(finding.case)]
    if symptom.is_fatal and context.device.health.gone and _only_idles(finding.case, surface):
        return _of_late_end(finding, context)
    traffic += [] if symptom.is_fatal else shown_reply(symptom.traffic)
    if saved is not None:
        traffic.append(
            (
                "replay",
                printable(" ".join(["mcp-hil replay", shlex.quote(str(saved)), *replay_options]), 4000),
            )
        )
    if finding.confirmed and (command := curl_line(finding.case, context, surface)):
        traffic.append(("curl", printable(command, 8 * _MAX_CURL_BYTES)))
    first = symptom.text if symptom.requirement == ACCEPTED else f"{finding.cause.label}: {symptom.text}"
    return Outcome(
        requirement=symptom.requirement,
        case=printable(finding.cause.label, 160),
        status="failed",
        rule=True,
        seen_in=FUZZ_CASE,
        count=finding.count,
        findings=[*map(printable, [first, *sorted(finding.others - {first})])],
        traffic=traffic,
        console=symptom.console,
        backtrace=symptom.backtrace,
    )


def _only_idles(case: Case, surface: Surface) -> bool:
    return all(step == Step("send", surface.idle, step.client) for step in case)


def _of_late_end(finding: Finding, context: CheckContext) -> Outcome:
    """The device has answered that request many times, so an earlier one took it down after its reply."""
    symptom, sent = finding.symptom, context.device.requests.between(0, time.monotonic())
    return Outcome(
        requirement=symptom.requirement,
        case=NOT_REPRODUCED,
        status="failed",
        rule=True,
        seen_in=FUZZ_CASE,
        findings=[printable(f"{NOT_REPRODUCED}: {symptom.text}")],
        traffic=[("last sent", printable(each.payload, 2000)) for each in filter(does_work, sent)][
            -_MAX_STEPS:
        ],
        console=symptom.console,
        backtrace=symptom.backtrace,
    )


def shown_steps(case: Case) -> Case:
    """The last ones, and any odd answer, which takes effect whenever the device next asks."""
    return (*(step for step in case[:-_MAX_STEPS] if step.action == "answer"), *case[-_MAX_STEPS:])


def shown_reply(traffic: Traffic) -> Traffic:
    """The last one. A case is shown with one fixed id, so that stands for the fresh one that was sent."""
    sent = {found for label, text in traffic if label == "sent" for found in _FRESH_ID.findall(text)}
    return [
        (label, _FRESH_ID.sub(lambda found: str(ID) if found[0] in sent else found[0], text))
        for label, text in traffic
        if label == "received"
    ][-1:]


def _described(step: Step) -> str:
    text = _RUN.sub(
        lambda run: f"<{len(run[0])} times {run[1]}>", step.payload.decode(errors="backslashreplace")
    )
    remarks = [
        *([step.action] if step.action != "send" else []),
        *(
            [f"client {step.client}"]
            if step.client > MAIN
            else ["no session"]
            if step.client == STRANGER
            else []
        ),
        *(f"no {name}" if value is None else f"{name}: {value}" for name, value in step.headers),
        *([f"{step.repeat} times"] if step.repeat > 1 else []),
    ]
    return f"({', '.join(remarks)}) {text}".strip() if remarks else text


def curl_line(case: Case, context: CheckContext, surface: Surface) -> str | None:
    """For a POSIX shell. None unless the case is one POST."""
    step = case[0]
    one_post = len(case) == step.repeat == 1 and step.action == "send" and TASK.encode() not in step.payload
    if (
        not one_post
        or context.transport not in ("streamable-http", "http")
        or len(step.payload) > _MAX_CURL_BYTES
    ):
        return None
    endpoint = context.device.endpoints[context.transport]
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    usual |= dict.fromkeys(endpoint.headers, MASK)
    url = shlex.quote(parse_url(endpoint.url).shown)

    def post(payload: bytes, headers: dict[str, str], *more: str) -> str:
        words = [
            "curl -sS",
            url,
            *(f"-H {_word(f'{k}: {v}' if v else f'{k};')}" for k, v in headers.items()),
            *more,
        ]
        return f"printf {_printf(payload)} | {' '.join(words)} --data-binary @-"

    own = dict(step.headers)
    dropped = [f"-H {name}:" for name, value in own.items() if value is None]
    if context.stateless:
        payload = stamped(step.payload, surface.fields)
        mirrored = mcp_headers.mirrored_headers(jsonrpc.decode(payload).value, endpoint.marks)
        return post(
            payload, merge_headers(usual, {"MCP-Protocol-Version": context.revision}, mirrored, own), *dropped
        )
    if context.transport == "http" or step.client == STRANGER or "MCP-Session-Id" in own:
        return post(step.payload, merge_headers(usual, own), *dropped)
    hello = jsonrpc.encode(jsonrpc.request(1, "initialize", initialize_params(context.revision)))
    ready = jsonrpc.encode(jsonrpc.notification("notifications/initialized"))
    agreed = usual | {"MCP-Protocol-Version": context.revision}
    session = '-H "$session"'
    return "; ".join(
        [
            f"session=$({post(hello, usual, '-o /dev/null -D -')} | grep -i ^mcp-session-id | tr -d '\\r')",
            post(ready, agreed, session),
            post(step.payload, merge_headers(agreed, own), session, *dropped),
        ]
    )


def _word(text: str) -> str:
    return shlex.quote(text) if text.isascii() else f'"$(printf {_printf(text.encode("latin-1"))})"'


def _printf(data: bytes) -> str:
    def pieces() -> Iterator[str]:
        for index, byte in enumerate(data):
            as_is = 32 <= byte < 127 and byte not in b"\\%'" and (index or byte != ord("-"))
            yield chr(byte) if as_is else f"\\{byte:03o}"

    return f"'{''.join(pieces())}'"
