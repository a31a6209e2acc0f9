"""Streamable HTTP whose messages are posted by a stock httpx client, as those of real clients are."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Callable
from urllib.parse import urlsplit

import httpx

from hil.text import printable
from hil.transports.base import Endpoint, Observer
from hil.transports.http.client import merge_headers
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.response import read_fields
from hil.transports.rate_limit import MAX_RETRIES
from hil.transports.streamable_http import StreamableHttp

_SLICE_S = 0.05  # the GET stream is the tester's own, and is read between slices
_MAX_IDLE_S = 1.0
_NOT_AWAITED = (101, 202)  # clients do not wait for the end of these
_DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)


class StockHttp(StreamableHttp):
    """httpx runs only while `poll` does, so the session's deadlines and tool policy hold as ever.

    It uses httpx's transport and not its Client, which leaves out proxies, redirects, cookies and logging.
    """

    def __init__(self, endpoint: Endpoint, observer: Observer) -> None:
        super().__init__(endpoint, observer)
        self.headers: dict[str, str] = {}  # for each POST, over the usual ones
        self.respell: Callable[[str], str] = str  # applied to each header's name
        self.chunked = False
        secure = urlsplit(endpoint.url).scheme == "https"
        limits = httpx.Limits(
            max_connections=endpoint.capacity.sockets,
            max_keepalive_connections=1,
            keepalive_expiry=_MAX_IDLE_S,
        )
        # An empty context saves loading certificates that plain HTTP has no use for.
        tls = (
            (endpoint.tls or ssl.create_default_context())
            if secure
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self._pool = httpx.AsyncHTTPTransport(verify=tls, trust_env=False, limits=limits)
        self._loop = asyncio.new_event_loop()
        self._activity = asyncio.Event()
        self._running: dict[HttpExchange, asyncio.Task[None]] = {}
        self._used = False

    def send(self, payload: bytes) -> HttpExchange:
        if shown := [f"{name}: {value}" for name, value in self.headers.items()]:
            self.observer.note("sent", ", ".join(["HTTP POST by httpx", *shown]))
        exchange = self.new_exchange("POST", payload, payload)
        for earlier, task in self._running.items():
            if earlier.answered or earlier.finished:  # a device need not end the stream of a reply
                task.cancel()
        self.client.free_a_socket()
        self._running[exchange] = self._loop.create_task(self._post(exchange, payload))
        return exchange

    def poll(self, timeout: float) -> None:
        if not self._running:
            super().poll(timeout)
            return
        self._loop.run_until_complete(self._await_activity(min(timeout, _SLICE_S)))
        for exchange, task in list(self._running.items()):
            exchange.report()
            if task.done():
                del self._running[exchange]
                if not task.cancelled():
                    task.result()
        super().poll(0)

    def hang_up(self) -> None:
        """Closes httpx's connections. The next message gets a new one."""
        self._loop.run_until_complete(self._hang_up())

    def close(self) -> None:
        if not self._loop.is_closed():
            self.hang_up()
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()
        super().close()

    async def _await_activity(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._activity.wait(), timeout)
        self._activity.clear()

    async def _hang_up(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        self._running.clear()
        await self._pool.aclose()

    async def _post(self, exchange: HttpExchange, payload: bytes) -> None:
        try:
            for retries in range(MAX_RETRIES + 1):
                async with contextlib.aclosing(await self._response_to(payload)) as response:
                    asked, limit = response.headers.get("retry-after", ""), self.endpoint.capacity.rate_limit
                    if retries == MAX_RETRIES or not limit.wait_out(response.status_code, asked, retries):
                        await self._read(exchange, response)
                        return
        except httpx.DecodingError:
            exchange.failure = "its body is not encoded as Content-Encoding says"
        except httpx.TransportError as error:
            what = "cannot connect" if isinstance(error, httpx.ConnectError) else "the connection broke"
            exchange.failure = f"{what} ({printable(str(error) or type(error).__name__, 120)})"
        finally:
            exchange.finished = True
            self._activity.set()

    async def _response_to(self, payload: bytes) -> httpx.Response:
        """A kept connection that the device has closed unannounced is another check's to report."""
        was_used, self._used = self._used, True
        try:
            return await self._pool.handle_async_request(self._request(payload))
        except _DROPPED:
            if was_used:
                with contextlib.suppress(httpx.ConnectError):  # the first try may be what closed the port
                    return await self._pool.handle_async_request(self._request(payload))
            raise

    def _request(self, payload: bytes) -> httpx.Request:
        async def pieces() -> AsyncIterator[bytes]:
            yield payload

        host = {"Host": urlsplit(self.endpoint.url).netloc}
        framing = {"Transfer-Encoding": "chunked"} if self.chunked else {"Content-Length": str(len(payload))}
        fields = merge_headers(
            host, self.default_headers("POST"), self.headers, self.endpoint.headers, framing
        )
        headers = [
            (self.respell(self.client.spellings.get(name, name)).encode("latin-1"), value.encode("latin-1"))
            for name, value in fields.items()
        ]
        return httpx.Request(
            "POST", self.endpoint.url, headers=headers, content=pieces() if self.chunked else payload
        )

    async def _read(self, exchange: HttpExchange, response: httpx.Response) -> None:
        exchange.status = response.status_code
        exchange.headers, exchange.header_names = read_fields(response.headers.raw)
        if exchange.status in _NOT_AWAITED and "content-length" not in response.headers:
            return
        if "," in response.headers.get("content-encoding", ""):  # each layer may swell a thousandfold
            raise httpx.DecodingError("several encodings")
        async for data in response.aiter_bytes():
            exchange.take_body(data)
            if excess := exchange.excess():
                exchange.failure = excess
                return
            if exchange.is_stream:
                self._activity.set()
