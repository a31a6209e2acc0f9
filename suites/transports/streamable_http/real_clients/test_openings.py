"""Connecting as each kind of real client does, with a stock HTTP library."""

from collections.abc import Iterator

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, NoReply
from hil.plugin import requirement
from hil.wire.clients import REMARKS, Opening, openings
from suites.support.checks import expect, expect_none
from suites.transports.streamable_http.support.exchanges import brief
from suites.transports.streamable_http.support.stock_session import StockSession, stock_session
from suites.transports.streamable_http.support.traits import HABITS, Style, Trait, traits_of

pytestmark = pytest.mark.conformance

Problem = tuple[str, Sent]  # such as "initialize got HTTP 400", with its exchange

PROBES = HABITS["probes"]
LARGER_BUFFERS = "enlarge the buffers for headers and bodies"


class _Openings:
    """Tries each opening, and traces a failure to the trait that causes it. The control has no trait."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._required = context.device.named_clients
        self._plain = Style(context.revision)
        self._remarks = context.data[REMARKS] = []
        self._stops: dict[Trait, Problem] = {}
        self._harmless: set[Trait] = set()
        self._left_out: set[Trait] = set()
        self._reported_elsewhere: set[Trait] = set()
        self._control: set[str] = set()  # the steps that fail anyway, which other checks report

    def findings(self) -> Iterator[Finding]:
        with stock_session(self._context, self._plain) as control:
            if not control.begin():
                yield self._without_control(control)
                return
            self._remarks += control.remarks
            control.last_request()
            self._control = set(control.problems)
            self._try_single_requests(control)
        with stock_session(self._context, self._plain) as fresh:  # the control may have held the only socket
            fresh.probe()
        self._require_life(fresh)
        self._leave_to_its_check(PROBES, fresh)
        for opening in openings():
            if problem := self._try_whole(opening):
                yield self._together(opening, problem)
        for trait, problem in self._stops.items():
            stopped = [opening for opening in openings() if trait in traits_of(opening)]
            finding = _finding(trait.what, trait.fix, problem, stopped)
            is_required = any(self._required.intersection(each.affected) for each in stopped)
            if trait in self._reported_elsewhere and not is_required:
                self._remarks.append((trait.checked_by, finding))
            else:
                yield finding

    def _try_single_requests(self, control: StockSession) -> None:
        """What fails even so is its own check's to report, and is left out of the openings."""
        for trait in HABITS.values():
            if trait.checked_by and trait is not PROBES:
                control.style, control.problems = self._plain.having(trait), {}
                control.last_request()
                self._leave_to_its_check(trait, control)

    def _leave_to_its_check(self, trait: Trait, session: StockSession) -> None:
        if (problem := self._first_problem(session)) and problem[1].delivery.status == 101:
            self._left_out.add(trait)  # the device does speak HTTP/2, which httpx then cannot
        elif problem:
            self._stops[trait] = problem
            self._reported_elsewhere.add(trait)

    def _try_whole(self, opening: Opening) -> Problem | None:
        """The problem that is left once the traits that fail alone are taken out."""
        if not self._try(*self._usable(opening)):
            return None
        for trait in self._usable(opening):
            if trait not in self._harmless and (problem := self._try(trait)):
                self._stops[trait] = problem
            else:
                self._harmless.add(trait)
        left = self._try(*self._usable(opening))
        if spoiled := self._try():
            raise CheckPrevented(f"the device stopped taking new clients: {spoiled[0]}")
        return left

    def _together(self, opening: Opening, problem: Problem) -> Finding:
        """Names the fewest traits that still fail. If they only add bytes, it is their size."""
        needed = self._usable(opening)
        for trait in [*needed]:
            if still := self._try(*(others := [each for each in needed if each != trait])):
                needed, problem = others, still
        what = " together with ".join(trait.what for trait in needed)
        fixes = [trait.fix for trait in needed if not trait.only_adds_bytes]
        return _finding(what, "; ".join(fixes) or LARGER_BUFFERS, problem, [opening])

    def _usable(self, opening: Opening) -> list[Trait]:
        return [trait for trait in traits_of(opening) if trait not in {*self._stops, *self._left_out}]

    def _try(self, *traits: Trait) -> Problem | None:
        with stock_session(self._context, self._plain.having(*traits)) as session:
            session.begin()
        self._require_life(session)
        return self._first_problem(session)

    def _require_life(self, session: StockSession) -> None:
        """Each later try would wait out its deadlines too."""
        problem, context = self._first_problem(session), self._context
        if problem and not (problem[1].delivery.status or context.device.health.answers(context.transport)):
            raise NoReply(Finding(f"{problem[0]}.", problem[1]))

    def _first_problem(self, session: StockSession) -> Problem | None:
        new = (
            (f"{step} got {what}", sent)
            for step, (what, sent) in session.problems.items()
            if step not in self._control
        )
        return next(new, None)

    def _without_control(self, control: StockSession) -> Finding:
        self._context.release(
            self._context.connect()
        )  # blocks the check if the tester's own client fails too
        problem = self._first_problem(control)
        assert problem is not None
        return _finding(
            "a stock HTTP library", "send the response as its headers describe it", problem, openings()
        )


def _finding(what: str, fix: str, problem: Problem, stopped: list[Opening]) -> Finding:
    names = ", ".join(opening.name for opening in stopped)
    return Finding(f"With {what}, {problem[0]}: {fix}. It stops {names}.", problem[1])


@requirement("compat.opening")
def test_real_clients_can_connect(mcp_context: CheckContext) -> None:
    expect_none(_Openings(mcp_context).findings())


@requirement("compat.stream-blocks")
def test_requests_are_served_beside_a_stream(mcp_context: CheckContext) -> None:
    """The TypeScript SDK opens its stream at once, whatever the device has room for."""
    with (
        mcp_context.device.capacity.exceeded(),
        stock_session(mcp_context, Style(mcp_context.revision)) as session,
    ):
        if not session.begin():
            raise CheckPrevented(blocked_by="compat.opening")
        session.transport.hang_up()
        stream = session.transport.stream = session.transport.open_stream()
        if stream.status == 200 and stream.is_stream:
            sent = session.last_request()
            finding = "While a GET stream is open, requests are not served: answer GET with 405 instead."
            if not sent.replies:
                stream.close()  # or it would keep the DELETE out too
            expect(sent.replies, finding, sent)
        elif stream.refusal and stream.status != 405:
            mcp_context.data[REMARKS] = [
                ("http.get-stream-or-405", f"A GET got {brief(stream)} instead of 405.")
            ]
