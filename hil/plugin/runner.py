"""Runs the tests that use the device, each followed by a look at how the device is."""

import contextlib
import gc
import sys
import time
from collections.abc import Generator
from dataclasses import replace

import pytest
from _pytest.runner import runtestprotocol

from hil.bench.options import PORT_PLACEHOLDER
from hil.config.firmware import DEFAULT_FIRMWARE, Firmware
from hil.config.settings import Settings, read_settings
from hil.data import SUITES
from hil.device import after_test
from hil.device.context import CheckContext
from hil.device.full_table import TABLE_RECOVERS, met_a_full_table
from hil.device.health import CRASH, HANG
from hil.device.pool import DID_NOT_COME_UP, DevicePool
from hil.device.refusals import met_a_lasting_refusal
from hil.device.request_log import Sender
from hil.errors import (
    BenchError,
    CheckPrevented,
    ConfigError,
    NoRoomForSession,
    SessionEnded,
    SkipCheck,
    Violation,
)
from hil.fuzz_runner.options import read_fuzz_options
from hil.plugin import embedded, naming, options, report_folder, reports, routes
from hil.plugin.fixtures import CONTEXT
from hil.plugin.fuzzing import FUZZ_OPTIONS
from hil.plugin.rack_scheduler import RackScheduler
from hil.plugin.reporter import Reporter
from hil.plugin.signals import end_gracefully
from hil.plugin.xdist import Controller
from hil.rack.boards import read_rack
from hil.report.results import Outcome
from hil.text import printable
from hil.transports.rate_limit import RATE_LIMITED
from hil.verdict.baseline import read_baseline
from hil.verdict.dead_ends import keep_from_dead_ends
from hil.verdict.judge import Attempt, Verdict, judge, known_to_kill, without_device
from hil.verdict.second_try import SecondTry
from hil.verdict.transcripts import Transcripts
from hil.wire.requirements import catalogue

_ATTEMPT = pytest.StashKey[Attempt]()


class Runner:
    """The pytest plugin that runs device tests and judges them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        worker = getattr(config, "workerinput", {}).get("workerid")
        writes_report = not (worker or config.option.collectonly)
        if writes_report:
            report_folder.reserve_folder(config)
        values = options.all_values(config)
        rack = read_rack(values)
        self.settings = rack.settings(rack.slots[0]) if rack else read_settings(values)
        config.stash[FUZZ_OPTIONS] = read_fuzz_options(values, self.settings)
        self._chips = rack.chips if rack else []
        self._scheduler = RackScheduler(config, rack, self._show_progress) if rack else None
        self._pools: list[DevicePool] = (
            [*self._scheduler.pools.values()]
            if self._scheduler
            else [DevicePool(_for_this_process(config, self.settings), self._show_progress)]
        )
        self._simulated_later: list[Firmware | None] = []
        self._transcripts = Transcripts(self.settings.report_dir, worker)
        baseline = None if worker else read_baseline(values.get("--mcp-baseline"))
        if writes_report:
            report_folder.mark_unfinished(config, self.settings.report_dir)
        self.reporter = None if worker else Reporter(config, self.settings.report_dir, baseline)
        if self.reporter:
            config.pluginmanager.register(self.reporter)
        else:
            embedded.leave_junit_to_the_controller(config)
        if rack and self.reporter and config.pluginmanager.has_plugin("dsession"):
            config.pluginmanager.register(Controller(config, self.reporter))
        end_gracefully(config)
        for pool in self._pools:
            config.add_cleanup(pool.close)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        routes.parametrize(metafunc, self.settings, self._chips)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if "mcp_context" in getattr(item, "fixturenames", ()):
            item.extra_keyword_matches.add(naming.requirement_of(item) or item.name)  # for -k
            item.add_marker(embedded.QUIET)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        embedded.prevent_the_fork()
        for item in items:
            if (name := naming.requirement_of(item)) and name not in catalogue():
                raise pytest.UsageError(f"{item.nodeid}: the catalogue has no requirement {name!r}.")
        names = {
            (naming.requested_firmware_of(item) or DEFAULT_FIRMWARE).name
            for item in items
            if naming.uses_device(item)
        }
        for pool in self._pools if len(names) == 1 else ():
            pool.default_firmware = Firmware(*names)
        if self._scheduler:
            self._scheduler.order(items)
        items.sort(key=_risk)  # with only a URL, a crash can end the run
        if not self.settings.simulated:  # so that a board is flashed once with each firmware
            items.sort(key=self._flash_order)
        elif not (self._scheduler or self.settings.listen or hasattr(self._config, "workerinput")):
            checks = [item for item in items if item.get_closest_marker("conformance")]
            self._simulated_later = [naming.requested_firmware_of(i) for i in checks if naming.uses_device(i)]

    def pytest_collection_finish(self) -> None:
        gc.freeze()  # what is loaded by now stays, and going over it again took a tenth of a run's CPU time

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if self._scheduler and not self._scheduler.claim(item):
            item.session._setupstate.teardown_exact(nextitem)
            return True
        if not naming.uses_device(item):
            if embedded.opens_the_device(item) and not (self._scheduler or self.settings.simulated):
                self._pools[0].close()  # the next test that needs it brings it up again
            return None
        pool = self._scheduler.pool(item) if self._scheduler else self._pools[0]
        attempt = Attempt(naming.requirement_of(item), naming.case_of(item), naming.rerun_line(item))
        attempt.is_packaged = item.path.is_relative_to(SUITES)
        with contextlib.ExitStack() as radio:
            context = self._start(item, pool, radio)
            verdict = known_to_kill(attempt, context) if context else None
            if context and not verdict:
                phases, verdict = self._run(item, nextitem, pool, context, attempt)
            else:
                attempt.error, pool.unreported = pool.unreported, None
                verdict = verdict or without_device(attempt, pool.abort_reason or DID_NOT_COME_UP)
                phases = reports.without_running(item, [verdict.outcome])
                item.session._setupstate.teardown_exact(nextitem)
        _log(item, pool, phases, verdict)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        attempt = item.stash.get(_ATTEMPT, None)
        if attempt is None:
            return (yield)
        raised = call.excinfo.value if call.excinfo else None
        if raised is not None and reports.needs_no_traceback(raised, attempt):
            # Rendering a traceback takes longer than most checks do.
            call.excinfo = reports.without_traceback(raised)
        report = yield
        if attempt.error is None and (raised is not None or call.when == "call"):
            attempt.evidence = item.stash[CONTEXT].transcript.evidence_for(raised)
            if report.skipped and not isinstance(raised, CheckPrevented):
                attempt.error = SkipCheck(getattr(report, "wasxfail", None) or str(raised))
            elif isinstance(raised, pytest.fail.Exception):
                attempt.error = AssertionError(raised.msg)
            else:
                attempt.error = raised
        return report

    def pytest_sessionfinish(self) -> None:
        if self._scheduler:
            self._scheduler.send_bench_error()
        for pool in self._pools:
            pool.close()
        gc.freeze()  # pytest goes on to collect garbage five times

    def _start(self, item: pytest.Item, pool: DevicePool, radio: contextlib.ExitStack) -> CheckContext | None:
        if pool.abort_reason:
            return None
        try:
            self._transcripts.prepare()
            if self._scheduler:
                radio.enter_context(self._scheduler.radio(item, alone=False))
            device = pool.device(naming.requested_firmware_of(item))
            if device and self._simulated_later and item.get_closest_marker("conformance"):
                pool.start_ahead(self._simulated_later)
                self._simulated_later = []
            if device and self._scheduler and item.get_closest_marker("perf"):
                radio.close()
                radio.enter_context(self._scheduler.radio(item, alone=True))
        except (BenchError, ConfigError) as error:
            pool.abort_reason, pool.unreported = "the run could not start", error
            return None
        return CheckContext(device, naming.route_of(item)) if device else None

    def _run(
        self,
        item: pytest.Item,
        nextitem: pytest.Item | None,
        pool: DevicePool,
        context: CheckContext,
        attempt: Attempt,
    ) -> tuple[list[pytest.TestReport], Verdict]:
        """A test that something else has spoiled gets another try, once that is out of the way."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        obstacles, causes, second = {""}, list[Outcome](), SecondTry(context.device)
        while True:
            phases, verdict, removed = self._try(item, nextitem, pool, context, replace(attempt), second)
            if removed in obstacles or pool.abort_reason:
                causes += second.settle(verdict.outcome, verdict.breaches)
                return phases, verdict.model_copy(update={"breaches": causes + verdict.breaches})
            obstacles.add(removed)
            causes += [each for each in verdict.breaches if each.broke in (CRASH, HANG, TABLE_RECOVERS)]
            context = CheckContext(context.device, naming.route_of(item))

    def _try(
        self,
        item: pytest.Item,
        nextitem: pytest.Item | None,
        pool: DevicePool,
        context: CheckContext,
        attempt: Attempt,
        second: SecondTry,
    ) -> tuple[list[pytest.TestReport], Verdict, str]:
        item.stash[CONTEXT], item.stash[_ATTEMPT] = context, attempt
        device, rate_limit = context.device, context.device.capacity.rate_limit
        keep_from_dead_ends(context, is_packaged=attempt.is_packaged)
        device.health.watch()
        device.requests.sender = Sender(attempt.case, attempt.rerun, attempt.is_packaged)
        started, over_budget = time.monotonic(), rate_limit.over_budget
        try:
            phases = runtestprotocol(item, log=False, nextitem=nextitem)
        except KeyboardInterrupt:
            if context.data.get("outcomes"):  # what a long test, such as the fuzzer, has found so far
                attempt.error = CheckPrevented("the run was interrupted")
                verdict = judge(attempt, context, after_test.HealthCheck())
                _log(item, pool, reports.without_running(item, [verdict.outcome]), verdict)
            raise
        finally:
            del item.stash[CONTEXT], item.stash[_ATTEMPT]
        if rate_limit.over_budget > over_budget:  # whatever the test made of that refusal
            attempt.error = CheckPrevented(RATE_LIMITED)
        is_about_others = attempt.is_packaged and attempt.requirement != TABLE_RECOVERS
        went_wrong = attempt.is_packaged and (attempt.error or context.transcript.breaches)
        if refusal := met_a_lasting_refusal(context) if went_wrong else None:  # likewise
            attempt.error = refusal
        elif attempt.error and is_about_others and met_a_full_table(context):
            attempt.error = NoRoomForSession()
        elif (
            attempt.is_packaged
            and isinstance(attempt.error, Violation | AssertionError)
            and context.lost_an_earlier_session
        ):
            attempt.error = SessionEnded("The device ended a session that an earlier check had used.")
        if device.health.gone:
            attempt.error = CheckPrevented(device.health.gone)
        last = nextitem is None or not self._keeps_device(item, pool)
        after = after_test.inspect(context, pool, attempt.error, started=started, last=last)
        if refusal and not after.abort_reason:
            after.removed = "a device that refused every request"
        attempt.seconds = round(time.monotonic() - started, 4)
        verdict = judge(attempt, context, after)
        if verdict.tested:
            verdict.tested.name = pool.name or None
        if not after.revived:
            pool.abort_reason = pool.abort_reason or verdict.stop or after.abort_reason
        self._transcripts.write(item.nodeid, verdict.outcome.status, context.transcript)
        # The body of a user's own test may move a motor, so it runs only once.
        may_repeat = attempt.is_packaged or all(report.when != "call" for report in phases)
        is_spoiled = verdict.outcome.status == "not-run" and not after.revived
        reports.restate(item, phases, verdict, attempt.error, after.console)
        is_check = attempt.is_packaged and item.get_closest_marker("conformance") is not None
        if is_check and not pool.abort_reason and second.is_due(verdict.outcome, after):
            return phases, verdict, "a restart that may be chance"
        return phases, verdict, after.removed if may_repeat and is_spoiled else ""

    def _keeps_device(self, item: pytest.Item, pool: DevicePool) -> bool:
        """Whether this board has another test to run, on the same firmware."""
        items = item.session.items
        for later in items[items.index(item) + 1 :]:
            if naming.uses_device(later) and (not self._scheduler or self._scheduler.may_run(later, pool)):
                return pool.firmware_for(naming.requested_firmware_of(later)) == pool.firmware_for(
                    naming.requested_firmware_of(item)
                )
        return False

    def _flash_order(self, item: pytest.Item) -> tuple[bool, Firmware]:
        firmware = self._pools[0].firmware_for(naming.requested_firmware_of(item)) or DEFAULT_FIRMWARE
        return firmware != DEFAULT_FIRMWARE, firmware

    def _show_progress(self, text: str) -> None:
        if hasattr(self._config, "workerinput"):  # of a worker's output, only stderr is seen
            print(printable(text), file=sys.stderr, flush=True)
        elif terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(printable(text))
            terminal.flush()


def _log(item: pytest.Item, pool: DevicePool, phases: list[pytest.TestReport], verdict: Verdict) -> None:
    for outcome in (verdict.outcome, *verdict.breaches):
        outcome.chip, outcome.board = naming.chip_of(item), pool.name
    reports.log(item, phases, verdict)


def _risk(item: pytest.Item) -> tuple[bool, ...]:
    marks = {mark.name for mark in item.iter_markers() if "mcp_context" in getattr(item, "fixturenames", ())}
    return "mcp_may_hang" in marks, "fuzz" in marks, "mcp_may_kill" in marks, "mcp_once" not in marks


def _for_this_process(config: pytest.Config, settings: Settings) -> Settings:
    """With -n and no rack, each worker has a simulator, an emulator or a command of its own."""
    told, bench = getattr(config, "workerinput", {}), settings.bench
    if told.get("workercount", len(config.getoption("tx", None) or ())) < 2:
        return settings
    has_own_port = (
        bench and bench.command and (PORT_PLACEHOLDER in "".join(bench.command) or not settings.uses_network)
    )
    has_own_device = settings.simulated or (bench and bench.qemu) or has_own_port
    if bench is None or not has_own_device or (settings.listen and settings.listen.port):
        raise ConfigError("-n: workers cannot share one device. Use -n 0, or list boards with --mcp-bench.")
    logs = settings.report_dir / "boards" / told.get("workerid", "")
    return replace(settings, bench=replace(bench, log_dir=logs))
