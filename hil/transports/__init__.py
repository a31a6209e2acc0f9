"""One file for each way to carry messages."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import entry_points

from hil.errors import ConfigError
from hil.transports.base import Transport
from hil.transports.dialled.transport import DialledTransport
from hil.transports.plain_http import PlainHttp
from hil.transports.sdio import Sdio
from hil.transports.sse import Sse
from hil.transports.stdio import Stdio
from hil.transports.streamable_http import StreamableHttp
from hil.transports.tcp import Tcp
from hil.transports.uart import Uart
from hil.transports.websocket import WebSocket
from hil.transports.xiaozhi import XiaozhiMqtt, XiaozhiWebSocket

ENTRY_POINT_GROUP = "mcp_hil.transports"
# Of the transports that a firmware announces, the first in this order is its main one.
BUILT_IN = (StreamableHttp, PlainHttp, Sse, WebSocket, Uart, Stdio, Sdio, XiaozhiMqtt, XiaozhiWebSocket)
DIALLED = {each.name: each for each in (DialledTransport, XiaozhiMqtt, XiaozhiWebSocket)}


@cache
def _installed() -> dict[str, type[Transport]]:
    found: dict[str, type[Transport]] = {transport.name: transport for transport in BUILT_IN}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        where = f"The transport {entry.name} ({entry.value})"
        try:
            transport = entry.load()
        except Exception as error:
            raise ConfigError(f"{where} does not load: {error!r}. Fix or remove its package.") from None
        if not (isinstance(transport, type) and issubclass(transport, Transport)):
            raise ConfigError(f"{where} must be a subclass of hil.transports.base.Transport.")
        if getattr(transport, "name", None) != entry.name or entry.name in found:
            raise ConfigError(f"{where} needs a `name` that equals its entry point's and is not taken.")
        found[entry.name] = transport
    found.setdefault(Tcp.name, Tcp)  # last, so that users' own transports of its name or scheme win
    return found


class _Registry(Mapping[str, type[Transport]]):
    """Filled on first use, because other packages' transports import this package."""

    def __getitem__(self, name: str) -> type[Transport]:
        return _installed()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_installed())

    def __len__(self) -> int:
        return len(_installed())


TRANSPORTS: Mapping[str, type[Transport]] = _Registry()
