"""What devices announce by mDNS."""

from collections.abc import Collection

from zeroconf import InterfaceChoice, IPVersion, ServiceBrowser, ServiceStateChange, Zeroconf

from hil.bench.mentions import Mention, Rank, is_loopback

SERVICES = ["_mcp._tcp.local.", "_jsonrpc._tcp.local."]
_MAX_SERVICES = 64
_ANSWER_MS = 1000


class Browser:
    """Collects announcements in the background, on the interfaces with these addresses, or else on all."""

    def __init__(self, interfaces: Collection[str]) -> None:
        self.interfaces = interfaces
        self._found: dict[str, list[Mention]] = {}
        self._zeroconf = Zeroconf(
            list(interfaces) or InterfaceChoice.All,
            # Otherwise it listens on port 5353 of every interface.
            unicast=bool(interfaces) and all(map(is_loopback, interfaces)),
            ip_version=IPVersion.V4Only,
        )
        self._browser = ServiceBrowser(self._zeroconf, SERVICES, handlers=[self._see])

    @property
    def mentions(self) -> list[Mention]:
        return [mention for mentions in list(self._found.values()) for mention in mentions]

    def close(self) -> None:
        self._browser.cancel()
        self._zeroconf.close()

    def _see(
        self, zeroconf: Zeroconf, service_type: str, name: str, state_change: ServiceStateChange
    ) -> None:
        if state_change is ServiceStateChange.Removed or len(self._found) >= _MAX_SERVICES:
            return
        if info := zeroconf.get_service_info(service_type, name, _ANSWER_MS):
            text = {key.lower(): value for key, value in info.decoded_properties.items()}
            path = text.get("path") or text.get("endpoint") or ""
            path = "/" + path.split("/", 3)[-1] if "://" in path else f"/{path.lstrip('/')}" if path else ""
            self._found[name] = [
                Mention(host, info.port, path or None, Rank.UNLABELLED)
                for host in info.parsed_addresses(IPVersion.V4Only)[:4]
            ]
