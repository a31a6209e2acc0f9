"""Finds the host and port at which a device serves, and makes sure that the host is that device."""

import contextlib
import re
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from hil.bench import Board, Network, identity
from hil.bench.errors import NoResetLine
from hil.bench.mentions import Mention, Rank, is_loopback, is_private
from hil.bench.network import LOOPBACK, facing
from hil.config.addresses import NetworkAddress
from hil.device.probe import explain
from hil.device.scan import Attempt, paths_to_try, scan
from hil.errors import BenchError
from hil.transports.base import Endpoint

if TYPE_CHECKING:
    from hil.bench.mdns import Browser

USUAL_PORTS = (80, 8080, 3000, 8000, 8081, 5000, 9000, 18791)

_MAX_HOSTS = 8
_MAX_PRINTED_PORTS = 6
_CONSOLE_FIRST_S = 0.5  # a line with the port often follows the one with the address
_FOREIGN_AFTER_S = 3.0  # the likelier hosts get this long to begin serving
_RESCAN_S = 0.5


class EndpointMaker(Protocol):
    """Builds the endpoint for a candidate address."""

    def __call__(self, transport: str, address: NetworkAddress, *, host: str, bare: bool) -> Endpoint:
        """A `bare` endpoint has no token and none of the user's headers."""


@dataclass(frozen=True)
class Candidate:
    """A host and port, each with the mention that it came from."""

    host: str
    port: int
    rank: Rank
    host_source: str | None
    port_source: str | None


@dataclass(frozen=True)
class Finding:
    """What answers at a candidate."""

    candidate: Candidate
    attempt: Attempt
    url: str
    shown: bool  # to be the device

    @property
    def address(self) -> NetworkAddress:
        return NetworkAddress(self.candidate.port, self.attempt.path)

    @property
    def may_be_mcp(self) -> bool:
        return self.attempt.result.speaks_mcp or self.attempt.result.locked

    @property
    def is_wrong_answer(self) -> bool:
        """Whether the device itself answers, so that waiting for another server makes no sense."""
        return self.attempt.result.alive and (self.shown or self.candidate.rank is Rank.STACK)


class Locator:
    """The search for one device. A host that is not yet shown to be it gets only bare handshakes."""

    def __init__(
        self, network: Callable[[], Network], named_host: str | None, endpoint: EndpointMaker
    ) -> None:
        self.strangers: dict[tuple[str, int | None], str] = {}  # the URLs of servers that are not the device
        self._port_was_sought = False
        self._get_network, self._endpoint = network, endpoint
        self._named_host = self._host = named_host
        self._host_source: str | None = None
        self._port_sources: dict[int, str | None] = {}  # of the ports that are shown to be the device's
        self._scanned: dict[tuple[Candidate, str | None], tuple[float, Finding]] = {}
        self._browser: Browser | None = None
        self._began = time.monotonic()

    @property
    def _network(self) -> Network:
        return self._get_network()

    @property
    def host_is_given(self) -> bool:
        """By the user, by the bench's own wiring, or by the ready line that only our firmware prints."""
        network = self._network
        return bool(
            self._named_host or network.forwards is not None or network.only_port or network.announced
        )

    @property
    def port_varies(self) -> bool:
        """A command may have another port in the next run, so this one's is not worth keeping."""
        return bool(self._network.only_port) or (self._network.local and self._port_was_sought)

    def find(
        self,
        transport: str | None,
        port: int | None,
        paths: list[str],
        timeout: float,
        first: str | None = None,
    ) -> Finding | None:
        """One pass over the candidates. With no `port` or no `paths`, those are searched too."""
        self.follow_host()
        mentions = [*self._network.mentions, *self._announcements(), *self._sockets()]
        best: Finding | None = None
        for candidate in self._open(self._candidates(mentions, port), timeout):
            if best and (
                best.attempt.result.has_result or (best.may_be_mcp and best.candidate.host != candidate.host)
            ):
                break
            hints = [m for m in mentions if self._is_about(m, candidate.host) or self.host_is_given]
            tried = paths or list(dict.fromkeys(filter(None, [first, *paths_to_try(hints)])))
            found = self._scan(candidate, transport, tried, timeout)
            best = found if best is None or found.attempt.merit > best.attempt.merit else best
        if best and best.shown and best.may_be_mcp:
            self._port_sources[best.candidate.port] = best.candidate.port_source
            self._port_was_sought |= port is None
        return best

    def prove(self, board: Board, found: Finding) -> None:
        """Settles whether a finding is the board: by its MAC address or socket, else by a reset."""
        candidate = found.candidate
        if self.host_is_given:  # its ready line has come meanwhile
            return
        sockets = [each.port for each in self._network.listening() if self._is_about(each, candidate.host)]
        if candidate.port in sockets or identity.has_mac(candidate.host, board.info.mac):
            self._accept(candidate)
            return
        with identity.watching(candidate.host, candidate.port) as went_down, contextlib.suppress(NoResetLine):
            if board.can_reset:
                board.reset(lambda: self._accept(candidate) if went_down() else self._reject(found))
                return
        if candidate.rank is not Rank.STACK:
            raise BenchError(
                f"Something serves at {found.url}, but with no reset it cannot be shown to be this board.",
                f"If it is, use --mcp-url {found.url}. Or add --mcp-reset-command.",
            )
        self._accept(candidate)

    def follow_host(self) -> None:
        """The console line that gave the device's address gives its new one after a boot."""
        if self._host and not self._named_host:
            moved = self._latest(self._host_source, lambda mention: mention.host == self._host)
            if moved and moved.host and is_private(moved.host):
                self._host = moved.host
            self._network.host, self._network.settled = self._host, True

    def follow_port(self, address: NetworkAddress) -> NetworkAddress:
        moved = self._latest(self._port_sources.get(address.port), lambda m: m.port == address.port)
        return NetworkAddress(moved.port, address.path) if moved and moved.port else address

    def failure(self, best: Finding | None, option: str, *, searched_paths: bool) -> BenchError | None:
        """Why the search has found nothing, if it knows more than that nothing answers."""
        if best and best.attempt.result.alive:
            error = explain(best.attempt.result, best.url, option)
            others = " Nor does any usual or printed path." * (searched_paths and not best.may_be_mcp)
            return BenchError(error.problem + others, error.next_step)
        if not self.strangers:
            return explain(best.attempt.result, best.url, option) if best and self._named_host else None
        return BenchError(
            f"The only servers found stayed up through a reset, so they are not this device: "
            f"{', '.join(self.strangers.values())}.",
            "Check that no earlier copy of it is running. Put {port} where it takes its port, "
            "or name that with --mcp-endpoint :PORT/PATH."
            if self._network.local
            else "Check that the device has joined this network, or name it with --mcp-url.",
        )

    def close(self) -> None:
        if self._browser is not None:
            self._browser.close()
            self._browser = None

    def _latest(self, source: str | None, unchanged: Callable[[Mention], bool]) -> Mention | None:
        if source is None:
            return None
        mentions = [*self._network.mentions, *self._network.listening()]
        if any(map(unchanged, mentions)):
            return None
        return next((mention for mention in mentions if mention.source == source), None)

    def _accept(self, candidate: Candidate) -> None:
        self._host, self._host_source = candidate.host, candidate.host_source
        self._port_sources[candidate.port] = candidate.port_source

    def _reject(self, found: Finding) -> None:
        self.strangers[self._owner(found.candidate)] = found.url

    def _owner(self, candidate: Candidate) -> tuple[str, int | None]:
        """A board has all ports of its address. On this computer each port may be another program's."""
        return candidate.host, candidate.port if self._network.local else None

    def _is_shown(self, candidate: Candidate) -> bool:
        if self.host_is_given or not self._network.local:
            return self.host_is_given or candidate.host == self._host
        sources = set(self._port_sources.values()) - {None}
        return candidate.host == self._host and (
            candidate.port in self._port_sources or candidate.port_source in sources
        )

    def _is_about(self, mention: Mention, host: str) -> bool:
        return mention.host in (None, host)

    def _hosts(self, mentions: list[Mention]) -> list[Mention]:
        if known := self._host or (self._network.host if self.host_is_given else None):
            return [Mention(known, rank=Rank.STACK, source=self._host_source)]
        hosts = {LOOPBACK: Mention(LOOPBACK)} if self._network.local else {}
        patient = time.monotonic() - self._began < _FOREIGN_AFTER_S
        for mention in sorted(mentions, key=lambda mention: mention.rank):
            usable = is_loopback if self._network.local else is_private
            if mention.host and usable(mention.host) and not (patient and mention.rank is Rank.FOREIGN):
                hosts.setdefault(mention.host, mention)
        return list(hosts.values())[:_MAX_HOSTS]

    def _ports(self, mentions: list[Mention], host: str) -> dict[int, str | None]:
        """Each with its source. The usual ports of this computer are not a command's, and are left alone."""
        network = self._network
        if network.only_port:
            return {network.only_port: None}
        ports: dict[int, str | None] = {}
        for mention in sorted(mentions, key=lambda mention: mention.rank):
            about = self._is_about(mention, host) or self.host_is_given
            ours = mention.rank < Rank.FOREIGN or not (network.local and self.host_is_given)
            if mention.port and about and ours and len(ports) < _MAX_PRINTED_PORTS:
                ports.setdefault(mention.port, mention.source)
        if network.forwards is not None:
            return dict.fromkeys(port for port in (*ports, *USUAL_PORTS) if port in network.forwards)
        guesses = not network.local and time.monotonic() - self._began > _CONSOLE_FIRST_S
        usual = USUAL_PORTS if self._named_host or guesses else ()
        return ports | {port: None for port in usual if port not in ports}

    def _candidates(self, mentions: list[Mention], port: int | None) -> list[Candidate]:
        candidates = [
            Candidate(host.host, number, host.rank, host.source, source)
            for host in self._hosts(mentions)
            if host.host
            for number, source in ({port: None} if port else self._ports(mentions, host.host)).items()
        ]
        return [candidate for candidate in candidates if self._owner(candidate) not in self.strangers]

    def _open(self, candidates: list[Candidate], timeout: float) -> list[Candidate]:
        if len(candidates) < 2 or self._network.forwards is not None:  # QEMU accepts on every forward
            return candidates
        with ThreadPoolExecutor(len(candidates)) as pool:
            states = pool.map(
                lambda each: identity.is_open(each.host, each.port, min(timeout, 3)), candidates
            )
        return [candidate for candidate, is_open in zip(candidates, states, strict=True) if is_open]

    def _scan(self, candidate: Candidate, transport: str | None, paths: list[str], timeout: float) -> Finding:
        when, last = self._scanned.get((candidate, transport), (0.0, None))
        shown = self._is_shown(candidate)
        if last and last.shown == shown and time.monotonic() - when < _RESCAN_S:
            return last

        def endpoint(name: str, path: str) -> Endpoint:
            return self._endpoint(
                name, NetworkAddress(candidate.port, path), host=candidate.host, bare=not shown
            )

        attempt = scan(endpoint, transport, paths, timeout)
        found = Finding(candidate, attempt, endpoint(attempt.result.transport, attempt.path).url, shown)
        if not (attempt.result.unreachable or found.may_be_mcp):
            self._scanned[candidate, transport] = time.monotonic(), found
        return found

    def _sockets(self) -> list[Mention]:
        """A command's only port, or else those that are usual or printed: another may be a debugger's."""
        network = self._network
        if network.only_port or not network.console or time.monotonic() - self._began < _CONSOLE_FIRST_S:
            return []
        if len(sockets := network.listening()) < 2:
            return sockets
        printed = set(re.findall(r"\d+", "\n".join(network.console.lines())))
        return [each for each in sockets if each.port in USUAL_PORTS or str(each.port) in printed]

    def _announcements(self) -> list[Mention]:
        """From mDNS, asked only on the interfaces that can lead to the device."""
        network = self._network
        wired = network.forwards is not None or network.only_port or network.announced
        if wired or time.monotonic() - self._began < _CONSOLE_FIRST_S:
            return []
        hosts = [self._host] if self._host else [each.host for each in self._hosts(list(network.mentions))]
        interfaces = set() if network.local else {facing(host) for host in hosts if host} - {None}
        if not interfaces and (hosts or network.local or network.port_is_local):
            interfaces = {LOOPBACK}
        with contextlib.suppress(OSError, RuntimeError):  # where multicast does not work
            if self._browser is None or self._browser.interfaces != interfaces:
                from hil.bench.mdns import Browser

                self.close()
                self._browser = Browser({each for each in interfaces if each})
        announced = self._browser.mentions if self._browser else []
        if self._host is None:
            return announced
        with contextlib.suppress(OSError):
            address = socket.gethostbyname(self._host)
            return [Mention(None, each.port, each.path) for each in announced if each.host == address]
        return []
