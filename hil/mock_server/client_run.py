"""All that a client did between being told to connect and falling silent."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hil.client.transcript import Transcript
from hil.json_values import as_object
from hil.mock_server.listener import Request
from hil.mock_server.script import Script
from hil.wire.jsonrpc import Json, dig

MAX_CALLS = 5000
_PROBE = "server/discover"
_STATELESS_VERSION = "io.modelcontextprotocol/protocolVersion"
INITIALIZED = "notifications/initialized"
CANCELLED = "notifications/cancelled"
_INCIDENTAL = ("ping", _PROBE, CANCELLED, "")
_LIVELY_SESSIONS = 3  # a client that starts over without end must not keep the run open
_SHOWN_HEADERS = ("accept", "content-type", "mcp-session-id", "mcp-protocol-version", "last-event-id")


@dataclass(eq=False)
class Session:
    """One session that the client has opened."""

    id: str | None
    asked: Any  # the client's protocolVersion
    revision: str
    client_capabilities: Any
    answered: bool = False  # the reply to initialize has begun
    ended: bool = False  # by the server
    deleted: bool = False
    cursors: dict[str, int] = field(default_factory=dict)  # the page that each leads to
    request_ids: set[object] = field(default_factory=set)
    steps: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Call:
    """One message from the client, or one GET or DELETE."""

    request: Request
    message: Json
    session: Session | None = None
    early: bool = False  # it came before the reply to initialize
    at: float = field(default_factory=time.monotonic)
    traffic: list[tuple[str, bytes]] = field(default_factory=list)

    @property
    def method(self) -> str:
        method = self.message.get("method")
        return method if isinstance(method, str) else ""

    @property
    def params(self) -> Json:
        return as_object(self.message.get("params"))

    @property
    def is_request(self) -> bool:
        return bool(self.method) and "id" in self.message and not self.method.startswith("notifications/")

    @property
    def is_probe(self) -> bool:
        """A client of a stateless revision tries that first, and then falls back."""
        return self.method == _PROBE or dig(self.params, "_meta", _STATELESS_VERSION) is not None

    @property
    def is_work(self) -> bool:
        """A request that belongs after the handshake."""
        return self.is_request and self.method not in ("initialize", *_INCIDENTAL)

    @property
    def name(self) -> str:
        return self.method[:60] or ("A response" if self.message else self.request.verb[:20])

    @property
    def page(self) -> int | None:
        """Which page of a list it asks for, from 0. None if the cursor is not one of the session's."""
        cursor = self.params.get("cursor") or ""
        known = self.session.cursors if self.session else {}
        return known.get(cursor, None if cursor else 0) if isinstance(cursor, str) else None

    @property
    def step(self) -> str:
        """What it does, in words that are the same on each run."""
        subject = self.params.get("name", self.params.get("uri"))
        if self.page:
            return f"{self.name} page {self.page + 1}"
        return f"{self.name} {subject[:80]}" if isinstance(subject, str) else self.name


class ClientRun:
    """Its state is guarded by `changed`."""

    def __init__(self, script: Script, transcript: Transcript) -> None:
        self.script, self.transcript = script, transcript
        self.changed = threading.Condition()
        self.calls: list[Call] = []
        self.sessions: list[Session] = []
        self.asked: list[Json] = []  # the server's own requests
        self.scenario_call: Call | None = None  # the call that got the script's scenario
        self.scenario_at = 0.0  # when the scenario had its effect
        self.resumable: dict[str, Json] = {}  # replies, by the event id that they follow
        self.pushed: list[Json] = []  # waiting for the GET stream
        self.streams = 0
        self.busy = 0  # requests that are being answered
        self.progress_at = time.monotonic()
        self.outwaited = False  # the client was still waiting when a silence ended
        self.over = False
        self.finished = False  # the client's console said so

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(call.step for call in self.calls if call.method not in _INCIDENTAL))

    @property
    def work(self) -> list[Call]:
        return [call for call in self.calls if call.is_work]

    def after(self, call: Call) -> list[Call]:
        return self.calls[self.calls.index(call) + 1 :]

    def response_to(self, request: Json) -> Call | None:
        """With one request open at a time, a response under another id is that one's too."""
        responses = [call for call in self.calls if call.message and "method" not in call.message]
        return responses[0] if responses and request in self.asked else None

    def open_session(self, call: Call, revision: str) -> Session:
        pattern = self.script.session_id
        session_id = pattern and pattern.replace("{}", secrets.token_hex(12))
        session = Session(
            session_id, call.params.get("protocolVersion"), revision, call.params.get("capabilities")
        )
        self.sessions.append(session)
        return session

    def add(self, call: Call) -> None:
        self.calls.append(call)
        request = call.request
        shown = [f"{name}: {request.headers[name]}" for name in _SHOWN_HEADERS if name in request.headers]
        self.note(call, "received", " | ".join([f"{request.verb} {request.target}", *shown]).encode())
        if request.body:
            self.note(call, "received", request.body)
        session = call.session
        if session and call.step not in session.steps and len(self.sessions) <= _LIVELY_SESSIONS:
            session.steps.add(call.step)
            self.progress_at = call.at
        self.changed.notify_all()

    def push(self, message: Json) -> None:
        with self.changed:
            self.pushed.append(message)
            self.changed.notify_all()

    def note(self, call: Call, label: str, data: bytes) -> None:
        with self.changed:
            if not self.over:
                call.traffic.append((label, data[:4000]))
                self.transcript.note(label, data)

    def cite(self, *calls: Call) -> None:
        """Makes these exchanges the traffic that a failure shows."""
        self.transcript.end_preamble()
        for call in calls:
            for label, data in call.traffic[:4]:
                self.transcript.note(label, data)

    def wait(self, until: Callable[[], object], seconds: float) -> bool:
        """Whether `until` came true in time. It is polled, so it may look at a socket."""
        deadline = time.monotonic() + seconds
        with self.changed:
            while not (happened := until()) and not self.over and (left := deadline - time.monotonic()) > 0:
                self.changed.wait(min(left, 0.02))
        return bool(happened)

    def end(self) -> None:
        with self.changed:
            self.over = True
            self.changed.notify_all()
