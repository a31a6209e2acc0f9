"""Plain HTTP, as in ESP Service: each message is a POST with its reply in the body. No session, no stream."""

from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport


class PlainHttp(HttpTransport):
    """The transport `http`."""

    name = "http"
    finishes_deliveries = True

    def send(self, payload: bytes) -> HttpExchange:
        return self.start("POST", payload)

    def listen(self) -> bool:
        return False
