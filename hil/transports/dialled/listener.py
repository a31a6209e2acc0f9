"""The port that a device dials. The OTA check, WebSocket and MQTT are told apart by their first bytes."""

import contextlib
import re
import secrets
import select
import socket
import threading
import time
from collections import deque
from http import HTTPStatus
from urllib.parse import unquote

import h11
from websockets.http11 import Request
from websockets.server import ServerProtocol

from hil.text import SECRETS
from hil.transports.dialled.channel import Caller, DialledChannel
from hil.transports.dialled.links import READ_BYTES, Link, MqttLink, WebSocketLink
from hil.transports.dialled.transport import DialledTransport
from hil.wire import jsonrpc, mqtt, xiaozhi

_MAX_CONNECTIONS = 32  # past it, the oldest that has not said who it is has to go
_OPENING_S = 10.0
_MAX_OPENING_BYTES = 65536
_MAX_NOTICES = 20
_DEVICE_ID = re.compile(r"[\w:.-]{1,64}", re.ASCII)
_AUTHORITY = re.compile(r"([\w.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:\d{1,5})?", re.ASCII | re.I)
_SECRET_NAME = re.compile(r"auth|token|secret|pass|cookie|credential|signature|(?<!websocket-)key", re.I)
_SHORTEST_TOKEN, _SHORTEST_IN_A_PATH = 8, 16


class _TurnedAway(Exception):
    """Completes "Turned away HOST: ...". It never quotes the stranger, whose tokens are not masked."""


class _Opening:
    """The first bytes of a connection, read within one deadline and one size limit."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.data = connection, bytearray()
        self._deadline = time.monotonic() + _OPENING_S

    def more(self) -> bytes:
        self.connection.settimeout(max(self._deadline - time.monotonic(), 0.001))
        if not (data := self.connection.recv(READ_BYTES)):
            raise ConnectionAbortedError
        self.data += data
        if len(self.data) > _MAX_OPENING_BYTES:
            raise _TurnedAway(f"it began with more than {_MAX_OPENING_BYTES >> 10} KiB")
        return data


class Listener:
    """Bound at once, but callers wait in the backlog until `start`. Raises OSError if it cannot bind."""

    def __init__(self, host: str, port: int, transport: type[DialledTransport], timeout: float) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family)
        self._socket.setblocking(False)
        self.host, self.port = self._socket.getsockname()[:2]
        self.channel = DialledChannel(timeout, announces_boots=transport.checks_ota)
        self.notices: deque[str] = deque()  # for the user, each once
        self._transport, self._timeout = transport, timeout
        self._password = secrets.token_hex(16)
        self.told: set[str] = set()
        self._unknown: list[socket.socket] = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="listener", daemon=True)
        SECRETS.add(self._password)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread.ident is not None:
            self._thread.join()
        self._socket.close()
        for connection in list(self._unknown):
            _shut(connection)
        self.channel.hang_up("the run is over")

    def _accept(self) -> None:
        while not self._closed.is_set():
            if not select.select([self._socket], [], [], 0.1)[0]:
                continue
            with contextlib.suppress(OSError):
                connection, peer = self._socket.accept()
                self._unknown.append(connection)
                for oldest in self._unknown[:-_MAX_CONNECTIONS]:
                    _shut(oldest)
                threading.Thread(target=self._serve, args=(connection, peer[0]), daemon=True).start()

    def _serve(self, connection: socket.socket, host: str) -> None:
        with connection:
            try:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                opening = _Opening(connection)
                is_mqtt = opening.more()[0] >> 4 == mqtt.CONNECT
                link = self._take_mqtt(opening, host) if is_mqtt else self._take_http(opening, host)
            except _TurnedAway as reason:
                return self._tell(f"Turned away {host}: {reason}.")
            except (h11.ProtocolError, mqtt.MqttError):
                return self._tell(f"Turned away {host}: it speaks neither HTTP nor MQTT without TLS.")
            except OSError:
                return None
            finally:
                self._unknown.remove(connection)
            if link and not self._closed.is_set():
                connection.settimeout(self._timeout)
                self.channel.attach(link)
                link.run()
        return None

    def _take_mqtt(self, opening: _Opening, host: str) -> Link:
        while (packet := mqtt.take_packet(opening.data)) is None:
            opening.more()
        if (login := mqtt.login(packet)) is None:
            opening.connection.sendall(mqtt.connack(mqtt.WRONG_VERSION))
            raise _TurnedAway("its MQTT is not version 3.1.1")
        client_id, password = (part.decode(errors="replace") for part in login)
        device_id = client_id.removeprefix(xiaozhi.CLIENT_ID_PREFIX)
        is_ours = self._transport.uses_mqtt and device_id != client_id and _DEVICE_ID.fullmatch(device_id)
        if not (is_ours and self._admits(Caller(host, device_id), password)):
            opening.connection.sendall(mqtt.connack(mqtt.NOT_AUTHORIZED))
            raise _TurnedAway("its MQTT login is not the one that the device under test was given")
        opening.connection.sendall(mqtt.connack(mqtt.ACCEPTED))
        return MqttLink(opening.connection, opening.data)

    def _admits(self, caller: Caller, password: str) -> bool:
        """A device that has not restarted since an earlier run still has the password of that run."""
        if self.channel.restarts and not secrets.compare_digest(password.encode(), self._password.encode()):
            return False
        return self.channel.admit(caller)

    def _take_http(self, opening: _Opening, host: str) -> Link | None:
        parser = h11.Connection(h11.SERVER)
        parser.receive_data(bytes(opening.data))
        events: list[object] = []
        while not (events and isinstance(events[-1], h11.EndOfMessage)):
            if (event := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(opening.more())
            else:
                events.append(event)
        request = events[0]
        assert isinstance(request, h11.Request)
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        target, device_id = request.target.decode("latin-1"), headers.get("device-id", "").lower()
        is_xiaozhi = self._transport.checks_ota and _DEVICE_ID.fullmatch(device_id)
        path, _, query = target.partition("?")
        caller = Caller(host, device_id) if is_xiaozhi else Caller(host, None, path, query)
        upgrades = headers.get("upgrade", "").lower() == "websocket"
        if not (is_xiaozhi if self._transport.checks_ota else upgrades) or (
            upgrades and self._transport.uses_mqtt
        ):
            _respond(opening.connection, HTTPStatus.BAD_REQUEST)
            raise _TurnedAway(f"it does not dial as {self._transport.name} does")
        token = headers.get("authorization", "").rpartition(" ")[2]
        needs_token = upgrades and is_xiaozhi and caller != self.channel.caller
        if not (self._admits(caller, token) if needs_token else self.channel.admit(caller)):
            _respond(opening.connection, HTTPStatus.FORBIDDEN)
            raise _TurnedAway("it is not the device under test")
        SECRETS.add(*_tokens(target, headers))
        if upgrades:
            return self._upgrade(opening, bytes(parser.trailing_data[0]))
        self.channel.note_boot()
        authority, uses_mqtt = self._authority(opening.connection, headers), self._transport.uses_mqtt
        answer = xiaozhi.ota_answer(authority, device_id, self._password, mqtt=uses_mqtt)
        _respond(opening.connection, HTTPStatus.OK, jsonrpc.encode(answer))
        return None

    def _upgrade(self, opening: _Opening, early: bytes) -> Link:
        protocol = ServerProtocol(
            select_subprotocol=lambda _, offered: next(iter(offered), None),
            max_size=jsonrpc.MAX_MESSAGE_BYTES,
        )
        protocol.receive_data(bytes(opening.data[: len(opening.data) - len(early)]))
        for request in protocol.events_received():
            assert isinstance(request, Request)
            protocol.send_response(protocol.accept(request))
        opening.connection.sendall(b"".join(protocol.data_to_send()))
        if protocol.handshake_exc:
            raise _TurnedAway("its WebSocket handshake is not valid")
        protocol.receive_data(early)
        return WebSocketLink(opening.connection, protocol, has_audio=self._transport.checks_ota)

    def _authority(self, connection: socket.socket, headers: dict[str, str]) -> str:
        """As the device named us, since a forwarded port or an emulator's network may lie between."""
        named = _AUTHORITY.fullmatch(headers.get("host", ""))
        host, port = named.groups() if named else (connection.getsockname()[0], None)
        return f"{host}{port or f':{self.port}'}"

    def _tell(self, notice: str) -> None:
        if notice not in self.told and len(self.told) < _MAX_NOTICES:
            self.told.add(notice)
            self.notices.append(notice)


def _respond(connection: socket.socket, status: HTTPStatus, body: bytes = b"{}") -> None:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)


def _shut(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _tokens(target: str, headers: dict[str, str]) -> list[str]:
    """Short values under plain names are switches, and masking them everywhere would shred the reports."""
    path, _, query = target.partition("?")
    found = [part for part in path.split("/") if len(part) >= _SHORTEST_IN_A_PATH]
    for pair in query.split("&"):
        name, value = pair.split("=", 1) if "=" in pair else ("", pair)
        if len(value) >= _SHORTEST_TOKEN or _SECRET_NAME.search(name):
            found += [value, unquote(value)]
    for name, value in headers.items():
        if _SECRET_NAME.search(name):
            found += [value, value.rpartition(" ")[2], *re.findall(r"=([^\s;,=]{8,})", value)]
    offered = headers.get("sec-websocket-protocol", "").replace(",", " ").split()
    return [*found, *(each for each in offered if len(each) >= _SHORTEST_IN_A_PATH)]
