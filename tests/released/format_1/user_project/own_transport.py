"""A user's transport, written from the manual of 0.1.0."""

import select
import socket
from urllib.parse import urlsplit

from hil.transports.base import Delivery, Transport


class TcpLines(Transport):
    name = "tcp"
    schemes = ("tcp",)

    def __init__(self, endpoint, observer):
        super().__init__(endpoint, observer)
        self._socket, self._partial = None, b""

    def send(self, payload):
        delivery = Delivery()
        self.observer.sending(payload, delivery)
        url = urlsplit(self.endpoint.url)
        try:
            self._socket = self._socket or socket.create_connection((url.hostname, url.port), 5)
            self._socket.sendall(payload + b"\n")
        except OSError as error:
            delivery.finished, delivery.failure = True, str(error)
        return delivery

    def poll(self, timeout):
        if self._socket and select.select([self._socket], [], [], timeout)[0]:
            *lines, self._partial = (self._partial + self._socket.recv(65536)).split(b"\n")
            for line in lines:
                self.observer.received(line, None)

    def close(self):
        if self._socket:
            self._socket.close()
