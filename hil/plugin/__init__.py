"""The pytest plugin. Every project loads it, so it imports the rest only once a test needs a device."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from hil.errors import ConfigError
from hil.plugin import dut, options
from hil.plugin.connect import mcp_connect
from hil.plugin.fixtures import _mcp_route, mcp, mcp_board, mcp_context, mcp_transport

if TYPE_CHECKING:
    from hil.plugin.runner import Runner

__all__ = ["_mcp_route", "mcp", "mcp_board", "mcp_connect", "mcp_context", "mcp_transport", "requirement"]

_MARKERS = (
    "conformance: MCP server checks, of the protocol and of its transports",
    "client: checks of firmware that is an MCP client",
    "service: checks of ESP Service",
    "fuzz: property fuzzing",
    "perf: latency, throughput and heap",
    "mcp_requirement(id): the requirement in the catalogue that a check is for",
    "mcp_capability(*path): the capability that a device must declare for a check to apply",
    "mcp_transports(*names): the only transports that a check is for",
    "mcp_firmware(name): the reference firmware, as NAME[:VARIANT], that a check is best run on",
    "mcp_also_on(name): a variant of a reference firmware on which a nightly run repeats a check",
    "mcp_once: a check that runs once, on the main transport and the newest revision, before the others",
    "mcp_may_kill: a check that may leave the device dead, and so runs after those that do not",
    "mcp_may_hang: a check that is known to hang real firmware, and so runs after the fuzzer too",
)


def requirement(requirement_id: str) -> pytest.MarkDecorator:
    """Ties a check to the catalogue, which decides its revisions and whether it fails or warns."""
    return pytest.mark.mcp_requirement(requirement_id)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_cmdline_main(config: pytest.Config) -> None:
    """Runs after xdist has read -n, and before it acts on that."""
    if _has_rack(config) and not hasattr(config, "workerinput"):
        from hil.plugin.xdist import plan_workers

        plan_workers(config)


def _has_rack(config: pytest.Config) -> bool:
    return "--mcp-bench" in options.all_values(config)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    config.pluginmanager.register(dut)  # only now, so that its fixtures come after those of pytest-embedded
    config.pluginmanager.register(_Activation(config))


class _Activation:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._error: ConfigError | None = None

    def pytest_sessionstart(self) -> None:
        given = options.command_line_values(self._config)
        if any(flag.startswith("--mcp-") for flag in given) or _has_rack(self._config):
            self._activate()
            self._raise_error()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "mcp_context" in metafunc.fixturenames and (runner := self._activate()):
            runner.parametrize(metafunc)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self) -> Generator[None, None, None]:
        self._raise_error()  # raised during collection, it would be repeated for each file
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # An xdist controller collects nothing, so a worker's report is the first that it hears of us.
        if hasattr(report, "mcp_verdict") and (runner := self._activate()) and runner.reporter:
            runner.reporter.add(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            runner = self._config.pluginmanager.get_plugin("mcp-hil-runner")
            if runner and runner.reporter:
                runner.reporter.report_rules(session)

    def _activate(self) -> "Runner | None":
        from hil.plugin.runner import Runner

        manager = self._config.pluginmanager
        if not manager.has_plugin("mcp-hil-runner") and self._error is None:
            try:
                manager.register(Runner(self._config), "mcp-hil-runner")
            except ConfigError as error:
                self._error = error
        runner: Runner | None = manager.get_plugin("mcp-hil-runner")
        return runner

    def _raise_error(self) -> None:
        if self._error is not None:
            raise pytest.UsageError(str(self._error))
