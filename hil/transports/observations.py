"""What an endpoint's connections show of the device, whichever test or session they belong to."""

import socket
from dataclasses import dataclass, field

from hil.transports.busy_port import BusyPort
from hil.transports.first_requests import FirstRequests


@dataclass
class Observations:
    """Transports write the counts, which the device's health is judged from."""

    connections: int = 0  # that we have tried
    connections_when_shown: int = 0  # when a plain request was last served on a new one
    payloads: int = 0  # that we have sent
    refusals: int = 0  # connections that found the port closed
    sessions: int = 0  # that we have asked for or were given. Newer ones may push an older one out.
    unread_openings: int = 0  # initialize requests with no response. Their sessions we cannot end.
    deleted_sessions: int = 0
    keeps_connections: bool = False  # a trial has used one twice
    closes_unannounced: bool = False  # a request had to be sent again, as its connection had been closed
    avoid_delete: bool = False  # a DELETE is never answered, or restarts the device
    first_requests: FirstRequests = field(default_factory=FirstRequests)
    ignores_notifications: str | None = None  # the requirement that it breaks by never answering their POST
    ignored_notification: object = None  # the one that showed it, as the source of a finding
    granted_filters: set[bytes] = field(default_factory=set)  # of the subscriptions that were acknowledged
    # By method, how long its first reply took. Firmware may put off its slow setup until then.
    first_reply_s: dict[str, float] = field(default_factory=dict)
    _port: BusyPort = field(default_factory=BusyPort)

    @property
    def doubts_new_connections(self) -> bool:
        """Whether any since the last plain one may have stopped the device from taking more."""
        return self.connections != self.connections_when_shown

    def connect(self, host: str | None, port: int, timeout: float) -> socket.socket:
        """A TCP connection for small messages. A refusal is counted."""
        self.connections += 1
        try:
            connection = self._port.connect((host, port), timeout)
        except ConnectionRefusedError:
            self.refusals += 1
            raise
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
