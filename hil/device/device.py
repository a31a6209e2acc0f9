"""One running firmware: a board, an emulator, the simulator, or just a URL or a serial port."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hil.bench import Board
from hil.client.dispatcher import INITIALIZED, SHARED
from hil.client.idle import other_idle_method
from hil.client.session import ClientSession, Listings
from hil.client.tool_policy import ToolPolicy
from hil.config.addresses import SerialAddress
from hil.config.firmware import PROFILES, Firmware
from hil.config.profile import Profile, load_profile
from hil.config.settings import Settings
from hil.device.delete_trial import ON_DELETE
from hil.device.dial_in import DialIn, mask_log
from hil.device.endpoint_table import EndpointTable
from hil.device.health import CRASH, HANG
from hil.device.monitor import HealthMonitor
from hil.device.probe import probe
from hil.device.request_log import RequestLog
from hil.device.revisions import discover
from hil.device.spare_session import SpareSession
from hil.errors import BenchError, Blocked, ConfigError, SkipCheck
from hil.text import SECRETS
from hil.transports.base import Endpoint
from hil.transports.first_requests import DELETE, EITHER, SESSION_OVERFLOW, TOOL_CALL
from hil.transports.rate_limit import NIGHTLY_BUDGET_S
from hil.wire.jsonrpc import Json


@dataclass
class NegotiationCache:
    """What is found out once about one transport and revision, for all tests to use."""

    agreed: str | None = None  # the revision that the device answered with
    failure: Blocked | None = None
    idle_method: str = "ping"
    listings: Listings = field(default_factory=dict)
    memos: dict[object, Any] = field(default_factory=dict)


class Device:
    """The device under test, with its endpoints, profile and health."""

    def __init__(
        self,
        settings: Settings,
        firmware: Firmware | None,
        progress: Callable[[str], None],
        wiring: Mapping[str, SerialAddress] | None = None,
    ) -> None:
        """Brings the device up. `firmware` is None unless it runs one of ours.

        `wiring` names the serial ports that lead to this very board, by transport.
        """
        self.settings = settings
        self.firmware = firmware
        self.profile = settings.profile or _default_profile(settings, firmware)
        self.policy = ToolPolicy(
            [*settings.allow_tools, *self.profile.allow_tools], self.profile.allow_few_calls
        )
        self._table = (
            DialIn(settings, self.profile, progress)
            if settings.listen
            else EndpointTable(settings, self.profile, firmware, wiring or {}, progress)
        )
        self.credentials, self.capacity = self._table.credentials, self._table.capacity
        if settings.nightly:
            self.capacity.rate_limit.budget_s = NIGHTLY_BUDGET_S
        self.endpoints = self._table.endpoints
        self.negotiations: dict[tuple[str, str], NegotiationCache] = {}
        self.server_info: Json = {}
        self.withdrawn: set[str] = set()  # tools that take it down, and so are no longer called
        self.board: Board | None = None
        self.flooded = False
        self.spare_session: SpareSession | None = None
        self.stalls = 0  # tests in a row after which not even an ordinary request was answered
        self.overflows = 0  # crashes and hangs on one session too many
        self._out_of_reach: dict[str, str] = {}
        SECRETS.add(*self.credentials.console_settings().values())
        self.capacity.postponed = []  # a DELETE that takes the device down would pass for a failed boot
        try:
            self._bring_up(progress)
        except BaseException:
            self.capacity.delete_postponed()
            self._release()
            raise
        self.health = HealthMonitor(self)
        if not self.health.can_reset:
            self._avoid_known_crashes()
        self.health.delete_trial.has_deleted = self.capacity.delete_postponed()
        self.requests = RequestLog(self.board)

    @property
    def address(self) -> str:
        return self._table.address

    @property
    def named_clients(self) -> set[str]:
        """The real clients whose obstacles are to fail."""
        return {*self.settings.clients, *self.profile.clients}

    @property
    def primary(self) -> str:
        return self._table.primary

    @property
    def transports(self) -> list[str]:
        """The named ones, or else all whose address is known. Some may turn out not to answer."""
        return list(self.settings.transports or dict.fromkeys([self.primary, *self._table.known()]))

    @property
    def capabilities(self) -> list[str] | None:
        """The names of those that it declares. None if it has not said."""
        memos = (memo for cache in self.negotiations.values() for memo in cache.memos.values())
        sessions = [memo for memo in memos if isinstance(memo, ClientSession)]
        declared = {name for mcp in sessions for name in mcp.capabilities if mcp.declares(name)}
        return sorted(declared) if sessions else None

    def profile_endpoints(self) -> dict[str, str]:
        """The main endpoint as a profile names it. The simulator has none that lasts."""
        return self._table.for_profile()

    def require(self, transport: str) -> Endpoint:
        """Skips the test unless the device answers on this transport."""
        if transport not in self.endpoints and transport not in self._out_of_reach:
            if transport not in self.transports or transport not in self._table.known():
                raise SkipCheck(f"the device has no known {transport} endpoint: name one in a profile")
            try:
                self._table.add(self.board, transport)
            except (BenchError, ConfigError) as error:
                self._out_of_reach[transport] = str(error).splitlines()[0]
        if transport in self._out_of_reach:
            raise SkipCheck(f"{transport} is out of reach. {self._out_of_reach[transport]}")
        return self.endpoints[transport]

    def answers(self, transport: str | None = None) -> bool:
        transport = transport or self.primary
        endpoint = self.endpoints[transport]
        return probe(transport, endpoint, endpoint.timeout).alive

    @property
    def console_lags(self) -> bool:
        """A serial line, or its relay, can be slower than the network. A program's pipe is not."""
        return self.board is not None and self.board.info.kind in ("board", "emulator")

    def forget_failures(self) -> None:
        """What failed while the device was down deserves another try, and a boot may change its lists."""
        self._out_of_reach.clear()
        self.spare_session = None
        self.capacity.drop_connections()
        self._table.unsettle()
        self.negotiations = {key: cache for key, cache in self.negotiations.items() if cache.agreed}
        for cache in self.negotiations.values():
            cache.listings.clear()

    def avoid(self, name: str, requirement: str) -> None:
        """Keeps later tests from a request that takes the device down, named as in `FirstTry`."""
        if name == SESSION_OVERFLOW:
            self.capacity.overflow, self.capacity.measured = requirement, False
            self.capacity.sessions, self.capacity.takes_spare = self.capacity.sessions or 1, False
            self.negotiations = {}
            return
        # What they hold was cut short by it. But a probe that kills must not come again, and only the
        # signs of a restart send anything before it.
        probes = {key: cache for key, cache in self.negotiations.items() if discover in cache.memos}
        self.negotiations = {} if name in ("ping", INITIALIZED) else probes
        if name.startswith(TOOL_CALL):
            for tool in name.removeprefix(TOOL_CALL).split(EITHER):
                self.withdraw(tool)
            return
        self.capacity.measured = False
        for endpoint in self.endpoints.values():
            endpoint.observed.first_requests.fatal[name] = requirement
            endpoint.observed.avoid_delete |= name == DELETE
            endpoint.idle_method = other_idle_method(endpoint.idle_method, name)

    def withdraw(self, tool: str) -> None:
        self.withdrawn.add(tool)
        self.policy.withdraw(tool)

    def end_spare_session(self) -> None:
        spare, self.spare_session = self.spare_session, None
        if spare is not None and not self.health.gone:
            spare.mcp.close()

    def close(self) -> None:
        self.end_spare_session()
        self.health.close()
        self.capacity.drop_connections()
        self._release()

    def _avoid_known_crashes(self) -> None:
        """Their entries name the request where others name checks."""
        for known in self.profile.known_failures:
            broken, _, occasion = known.name.partition("/")
            for name in known.checks if broken in (CRASH, HANG) else ():
                if name == ON_DELETE:
                    self.avoid(DELETE, broken)
                # A user's test may be named ping, but no test has a slash in its name.
                elif (
                    name == SESSION_OVERFLOW
                    or occasion == f"on {name}"
                    or name.startswith(TOOL_CALL)
                    or (name in SHARED and "/" in name)
                ):
                    self.avoid(name, broken)

    def _release(self) -> None:
        self._table.close()
        if self.board is not None:
            self.board.close()
        if self.settings.listen and self.settings.bench and self.settings.bench.log_dir:
            mask_log(self.settings.bench.log_dir)

    def _bring_up(self, progress: Callable[[str], None]) -> None:
        if self.settings.bench is not None:
            self._open_board()
        self._table.add(self.board)
        for name in self.settings.transports:
            left_out = self.firmware is not None and self.firmware.may_lack(name)
            if name not in self.endpoints and (name in self._table.known() or not left_out):
                self._table.add(self.board, name)

    def _open_board(self) -> None:
        assert self.settings.bench is not None
        options = replace(
            self.settings.bench,
            probe_finds_address=True,
            settings=self.credentials.console_settings(),
        )
        if self.firmware is not None:
            options = replace(options, firmware=self.firmware.name, variant=self.firmware.variant)
        self.board = self._table.open_board(options)


def _default_profile(settings: Settings, firmware: Firmware | None) -> Profile:
    if firmware is None:
        return Profile()
    return load_profile("simulator" if settings.simulated else PROFILES[firmware.name])
