"""Runs one case on the device, and says what went wrong."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.client.transcript import Breach
from hil.errors import Blocked, CheckPrevented, SkipCheck, Violation
from hil.fuzz import oracles
from hil.fuzz.clients import Clients
from hil.fuzz.request_meta import stamped
from hil.fuzz.screen import Screen
from hil.fuzz.steps import MAIN, UNFRAMED, Case, Step
from hil.fuzz.surface import Surface, Tool
from hil.fuzz.target import MALFORMED, UNANSWERED, Symptom, Target
from hil.transports.duplex import FOR_ANOTHER
from hil.transports.rate_limit import RATE_LIMITED
from hil.transports.streamable_http import StreamableHttp
from hil.wire.stateless import LISTEN

MAX_HISTORY = 1000  # cases
_GLANCE_S = 0.25  # between looks at the console
_CONSOLE_LAG_S = 0.005
NO_NEW_CLIENT = "a new client"
BUSY = (429, 503)
_BACK_OFF_S = 0.05


class Driver:
    """Sends cases to the device, and turns what goes wrong into symptoms."""

    def __init__(self, target: Target, surface: Surface, screen: Screen) -> None:
        self.target, self.surface, self.screen = target, surface, screen
        self.clients = Clients(target)
        self.tools = oracles.ToolOracle(surface)
        self.history: deque[Case] = deque(maxlen=MAX_HISTORY)  # since the last restart
        self.examined: Counter[str] = Counter()
        self.ordinary: dict[tuple[str, str], Breach] = {}  # broken rules that need no odd input
        self.learning = False  # the input is plain, so what it breaks is the conformance rules' to report
        self._last_sent: Sent | None = None
        self._full_timeout = target.timeout
        self.disturbances = 0  # busy statuses, dropped connections and missed deadlines
        self._down = False
        self._stamp_bytes = len(stamped(surface.idle, surface.fields)) - len(surface.idle)

    @property
    def last_tool(self) -> Tool | None:
        return self.tools.tool_of(self._last_sent) if self._last_sent else None

    @property
    def reboots(self) -> int:
        return self.target.restarts

    def allows(self, case: Case) -> bool:
        return all(map(self.screen.allows, case))

    def run(self, case: Case, *, settle: bool = False) -> Symptom | None:
        """With `settle`, also makes sure that the device is well afterwards."""
        self.revive()
        with self.hurried(self._full_timeout):
            self.target.watch()
        settle = settle or not self.target.can_reset  # there may be no second try to tell which case it was
        self.history.append(case)
        self.target.transcript.end_preamble()
        started, self._last_sent = time.monotonic(), None
        try:
            if settle:  # or its handshake would follow the case, and might be what completes it
                self.target.transcript.only_rules = ()
                self.clients.get(MAIN)
            symptom = self._steps(case)
            traffic = self.target.transcript.evidence() if symptom else []
            if not (symptom and symptom.is_fatal):
                self.clients.end_case()
                if settle and not (len(case) == 1 and case[0].action in UNFRAMED):  # that has had its fence
                    self._fence()
        except _Stopped as stopped:
            symptom, traffic = stopped.symptom, self.target.transcript.evidence()
        except CheckPrevented:
            raise
        except SkipCheck:  # the case needs more sockets than the device has
            self.clients.end_case()
            self.clients.close(MAIN)
            self.clients.get(MAIN)  # raises again if no case at all can be sent
            symptom, traffic = None, []
        except Violation:  # a handshake failed
            traffic = self.target.transcript.evidence()
            symptom = self._examine() or self._refuses_everyone()
        wait = _CONSOLE_LAG_S if settle else 0
        if symptom and symptom.requirement == UNANSWERED and not symptom.timed_out:
            wait += self.target.console_lag  # a crash may be what dropped the connection
        symptom = self.target.crash(wait) or symptom
        if symptom is not None:
            symptom.seconds, self._down = time.monotonic() - started, symptom.is_fatal
            symptom.traffic = [(entry.label, entry.text) for entry in traffic]
        return symptom

    def lasting_session(self) -> ClientSession | None:
        """For other connections to join. It then holds no socket. None if its handshake fails."""
        self.revive()
        self.target.watch()
        self.target.transcript.only_rules = ()
        try:
            mcp = self.clients.get(MAIN)
        except Violation:
            return None
        if isinstance(mcp.transport, StreamableHttp):
            mcp.transport.client.drop_idle()
            mcp.transport.endpoint.capacity.drop_connections()
        return mcp

    def examine(self) -> Symptom | None:
        """Whether the device has restarted or hangs, after what other connections have sent."""
        symptom = self._examine(patient=True)
        self._down = symptom is not None
        return symptom

    def restart(self) -> None:
        """Gives the device a clean start, as far as that is in our power."""
        if not (self._down or self.history):
            return
        with self.hurried(_CONSOLE_LAG_S if self._down else self.target.timeout):
            self.clients.close_all()
        with self.hurried(self._full_timeout):
            self.target.restart()
        self._down = False
        self.history.clear()

    def revive(self) -> None:
        if self._down:
            self.restart()

    @contextlib.contextmanager
    def hurried(self, timeout: float) -> Iterator[None]:
        before = self.target.timeout
        self.target.hurry(min(timeout, self._full_timeout))
        try:
            yield
        finally:
            self.target.hurry(before)

    def _steps(self, case: Case) -> Symptom | None:
        for count, step in enumerate(case, 1):
            self.history[-1] = case[:count]  # what is never sent must not be blamed
            for _ in range(step.repeat):
                self.target.transcript.only_rules = ()
                if symptom := self._take(self.clients.get(step.client), step):
                    return symptom
        return None

    def _take(self, mcp: ClientSession, step: Step) -> Symptom | None:
        if step.action != "send":
            self.clients.act(mcp, step)
            if step.action in UNFRAMED:
                self._fence()
            return None
        try:
            symptom = self._send(mcp, step)
        except CheckPrevented:
            raise
        except (SkipCheck, Blocked):  # the tool policy has the last word, or it cannot be sent
            symptom = None
        return symptom or self._broken_rule(step)

    def _send(self, mcp: ClientSession, step: Step, *, again: bool = False) -> Symptom | None:
        target, model = self.target, self.clients.model
        sent = self._last_sent = self.clients.send(mcp, step)
        if mcp.stateless and LISTEN.encode() in step.payload:  # it is answered only when it ends
            self.clients.end_subscription(mcp, sent)
            return self._send(mcp, Step("send", self.surface.idle, step.client))
        ordinary = not step.headers and step.client not in model.misled
        plain = ordinary and oracles.is_owed_a_reply(sent) and oracles.is_plain(step.payload)
        fits = len(step.payload) + self._stamp_bytes <= target.request_bytes
        owed = plain and fits and step.client not in model.ended
        self.examined[UNANSWERED] += owed
        target.transcript.only_rules = oracles.rules_for(step.payload, plain=owed)
        in_time = self._await(mcp, sent, owed=owed)
        limit = mcp.transport.endpoint.capacity.rate_limit
        if limit.refused(sent.delivery.status) and limit.over_budget:
            raise CheckPrevented(RATE_LIMITED)
        if step.client == MAIN and ordinary and not again and _has_lost_its_session(mcp, sent):
            # A device may end a session at any time, but with no console this is also how a reboot looks.
            return self._examine() or self._send(self.clients.get(MAIN), step, again=True)
        if symptom := self._judge_delivery(mcp, sent, owed=owed, in_time=in_time):
            return symptom
        shares_session = step.client == MAIN or not isinstance(mcp.transport, StreamableHttp)
        if shares_session and b'"initialize"' in step.payload:
            self.clients.close(MAIN)
        only_arguments = plain and b'"_meta"' not in step.payload
        return model.see(step.client, sent) or (self.tools.judge(sent) if only_arguments else None)

    def _judge_delivery(self, mcp: ClientSession, sent: Sent, *, owed: bool, in_time: bool) -> Symptom | None:
        delivery = sent.delivery
        if delivery.status in BUSY:
            self.disturbances += 1
            time.sleep(_BACK_OFF_S)
        may_be_late = not in_time and (self.tools.may_be_slow(sent) or self.clients.may_be_stuck)
        broke = not in_time or delivery.failure or mcp.transport.spent
        if broke and (symptom := self._examine(patient=self.tools.may_be_slow(sent))):
            return symptom
        is_lost_call = owed and not in_time and self.tools.tool_of(sent) is not None
        if is_lost_call and (symptom := self.target.examine_tools()):
            return symptom
        refused = delivery.refusal is not None and delivery.status != 500
        if sent.replies or sent.unreadable or refused or may_be_late or self.target.transcript.breaches:
            return None
        # HTTP owes a status even for junk.
        if owed or (not in_time and mcp.transport.finishes_deliveries and delivery.status is None):
            how = delivery.describe() if in_time else "nothing came before the deadline"
            bare = owed and "params" not in sent.requests[0] and sent.requests[0]["method"] != mcp.idle_method
            cause = "params left out" if bare else ""
            return Symptom(UNANSWERED, f"There was no reply: {how}.", cause, timed_out=not in_time)
        return None

    def _await(self, mcp: ClientSession, sent: Sent, *, owed: bool) -> bool:
        """False if the deadline passed. Where silence is an answer, a following request proves it."""
        transport, transcript = mcp.transport, self.target.transcript
        deadline = _now(mcp) + self.target.timeout

        def decided() -> object:
            answered = sent.replies and not sent.unanswered
            return answered or transport.exhausted(sent.delivery) or transcript.breaches

        if owed:
            in_time = self._watch(mcp, decided, deadline)
            undecided = not (sent.replies or transcript.breaches)
            if undecided and (in_time or (transport.endpoint.line and not self.target.crash())):
                # It resumes a stream, and allows for a slow line.
                with contextlib.suppress(Violation, SkipCheck):
                    mcp.reply_to(sent, max(deadline - _now(mcp), 0.01), grace=False)
                in_time = in_time or bool(sent.replies)
        elif mcp.is_ignored(sent):
            in_time = True
            if not mcp.wait(decided, 4 * _GLANCE_S):
                transport.abandon(sent.delivery)
        elif transport.finishes_deliveries:
            in_time = self._watch(mcp, lambda: decided() or sent.delivery.status, deadline)
            mcp.wait(decided, 4 * _GLANCE_S if in_time else 0)
        else:
            in_time = True
            mcp.wait(decided, _GLANCE_S if sent.regular and sent.requests else 0)
            if not (sent.replies and sent.regular) and not transport.spent:
                fence = mcp.start(mcp.idle_method)
                fence.airtime_before = sent.airtime_before
                in_time = self._await(mcp, fence, owed=True) and not fence.delivery.failure
        sent.settled = True
        return in_time

    def _watch(self, mcp: ClientSession, done: Callable[[], object], deadline: float) -> bool:
        """A chip that has crashed closes no connection, so the console is the quicker to tell."""
        while not mcp.wait(done, min(_GLANCE_S, deadline - _now(mcp))):
            if _now(mcp) >= deadline or self.target.crash():
                return False
        return True

    def _fence(self) -> None:
        self.target.transcript.only_rules = ()
        mcp, idle = self.clients.get(MAIN), Step("send", self.surface.idle)
        symptom = self._send(mcp, idle)
        was_late = symptom and symptom.requirement == UNANSWERED and symptom.timed_out
        if was_late and mcp.transport.finishes_deliveries:
            # A server with one task sits out its read timeouts for the half request, and has come back.
            symptom = self._send(self.clients.get(MAIN), idle)
        if symptom:
            raise _Stopped(symptom)
        self.target.transcript.breaches.clear()

    def _examine(self, *, patient: bool = False) -> Symptom | None:
        """After a dropped connection or a missed deadline: is the device still there?"""
        target = self.target
        self.disturbances += 1
        if crash := target.crash(_CONSOLE_LAG_S):
            return crash
        target.transcript.only_rules = ()
        with self.hurried(_GLANCE_S):  # our own connections may be what keeps it from answering
            self.clients.end_case()
            self.clients.close(MAIN)
        return target.examine(patient=patient)

    def _refuses_everyone(self) -> Symptom | None:
        """A device may have room for only one client, or be busy for a moment."""
        for pause in (0, self.target.timeout / 5):
            time.sleep(pause)
            with contextlib.suppress(Violation):
                self.clients.get(MAIN)
                return None
        unexplained = Symptom(UNANSWERED, "No new client is served.", NO_NEW_CLIENT, timed_out=True)
        return self.target.examine_refusal() or unexplained

    def _broken_rule(self, step: Step) -> Symptom | None:
        breaches, symptom = self.target.transcript.breaches, None
        for key, breach in breaches.items():
            if self.learning or breach.requirement == "schema.result":
                self.ordinary.setdefault(key, breach)
            elif key not in self.ordinary and symptom is None:
                text = f"{breach.finding} ({breach.requirement})"
                symptom = Symptom(MALFORMED, text, certain=breach.requirement in oracles.ALWAYS)
                if breach.requirement == "jsonrpc.utf8":
                    symptom.cause = oracles.cause_of_bad_utf8(step, self.last_tool)
                elif breach.finding == FOR_ANOTHER:  # whatever was sent, a second connection brings it
                    symptom.cause = "a reply goes to another client"
        breaches.clear()
        return symptom


def _has_lost_its_session(mcp: ClientSession, sent: Sent) -> bool:
    """Firmware also sends status 404 with the error for an unknown method or resource."""
    transport = mcp.transport
    if sent.delivery.status != 404 or (isinstance(transport, StreamableHttp) and not transport.session_id):
        return False
    return mcp.settle(mcp.start(mcp.idle_method)).delivery.status in (404, None)


def _now(mcp: ClientSession) -> float:
    return mcp.transport.endpoint.capacity.rate_limit.clock()


class _Stopped(Exception):
    def __init__(self, symptom: Symptom) -> None:
        super().__init__(symptom.text)
        self.symptom = symptom
