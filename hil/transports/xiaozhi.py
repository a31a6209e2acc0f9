"""xiaozhi's two ways to dial its back end. On both, each message travels in an envelope."""

from hil.errors import SkipCheck
from hil.transports.base import Delivery
from hil.transports.dialled.transport import DialledTransport
from hil.wire import xiaozhi
from hil.wire.xiaozhi import Unwrapped


class XiaozhiWebSocket(DialledTransport):
    """The device dials when its button is pressed."""

    name = "xiaozhi-websocket"
    checks_ota = True

    def frame(self, payload: bytes) -> bytes:
        return xiaozhi.wrap(payload)

    def announce(self, payload: bytes, *, usual: bool = False) -> Delivery:
        if not xiaozhi.fits(payload):
            raise SkipCheck(f"the envelope of {self.name} carries nothing but a valid JSON object")
        return super().announce(payload, usual=usual)

    def _unwrap(self, data: bytes) -> Unwrapped:
        return xiaozhi.unwrap(data)

    def _judge(self, arrival: Unwrapped) -> None:
        if arrival.message or arrival.flaw:
            self.observer.judge("transport.envelope", arrival.flaw or "", arrival.flaw)


class XiaozhiMqtt(XiaozhiWebSocket):
    """The device dials at each boot."""

    name = "xiaozhi-mqtt"
    uses_mqtt = True
