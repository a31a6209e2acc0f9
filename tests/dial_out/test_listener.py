"""Who is served on the port that a device dials, and what it is told."""

import contextlib
import json
import socket
import time

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from hil.config.addresses import ListenAddress, parse_listen_address
from hil.config.profile import Profile
from hil.config.settings import read_settings
from hil.device import dial_in
from hil.errors import BenchError, ConfigError
from hil.text import SECRETS
from hil.transports import DIALLED
from hil.transports.dialled.listener import Listener
from hil.wire import mqtt, xiaozhi

MAC, OTHER_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
REPLY = b'{"jsonrpc": "2.0", "id": 1, "result": {"a": "\xff"}}'


@pytest.fixture
def listen():
    with contextlib.ExitStack() as held:

        def listen(transport):
            listener = held.enter_context(
                contextlib.closing(Listener("127.0.0.1", 0, DIALLED[transport], 10))
            )
            listener.start()
            return listener

        yield listen
    SECRETS.clear()


def check_ota(port, mac=MAC, **headers):
    url = f"http://127.0.0.1:{port}/any/path"
    return httpx.post(url, json={"version": 2}, headers={"Device-Id": mac, **headers}, trust_env=False)


@contextlib.contextmanager
def mqtt_login(listener, client_id, password):
    fields = [len(text).to_bytes(2) + text.encode() for text in ("MQTT", client_id, "user", password)]
    with socket.create_connection((listener.host, listener.port), 10) as connection:
        connection.sendall(mqtt.Packet(1, fields[0] + b"\x04\xc2\x00\xf0" + b"".join(fields[1:])).encode())
        yield connection, connection.recv(4)[3]


def dial(listener, target="/", **options):
    return connect(f"ws://127.0.0.1:{listener.port}{target}", proxy=None, **options)


def eventually(holds):
    deadline = time.monotonic() + 10
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("transport", ["xiaozhi-mqtt", "xiaozhi-websocket"])
def test_the_ota_answer_names_us_as_we_were_reached_and_offers_nothing_else(listen, transport):
    answer = check_ota(listen(transport).port, Host="tester.invalid:9000").json()
    assert answer.keys() == {transport.removeprefix("xiaozhi-"), "server_time"}
    assert "tester.invalid:9000" in json.dumps(answer)


def test_a_client_that_never_subscribed_is_sent_messages_and_its_pings_are_answered(listen):
    told = check_ota((listener := listen("xiaozhi-mqtt")).port).json()["mqtt"]
    with mqtt_login(listener, told["client_id"], told["password"]) as (connection, code):
        listener.channel.await_link().send(b"x" * 200)
        assert (code, connection.recv(999)) == (0, b"\x30\xd1\x01\x00\x07mcp-hil" + b"x" * 200)
        connection.sendall(b"\xc0\x00")
        assert connection.recv(9) == b"\xd0\x00"


def test_strangers_are_turned_away_and_leave_the_device_alone(listen):
    told = check_ota((listener := listen("xiaozhi-mqtt")).port).json()["mqtt"]
    with mqtt_login(listener, told["client_id"], told["password"]):
        link, restarts = listener.channel.await_link(), listener.channel.restarts
        listener.channel.is_confirmed = True
        assert check_ota(listener.port, OTHER_MAC).status_code == 403
        assert check_ota(listener.port, "").status_code == 400
        for client_id in (told["client_id"], "someone"):
            with mqtt_login(listener, client_id, "a guess") as (_, code):
                assert code == mqtt.NOT_AUTHORIZED
        for junk in (b"\x16\x03\x01\x00\x00", b"\x10\xff\xff\xff\xff\xff", b"\x10\x01\x00", b"junk\r\n\r\n"):
            with socket.create_connection((listener.host, listener.port), 10) as stranger:
                stranger.sendall(junk)
                assert stranger.recv(99) == b""
        assert (listener.channel.link, listener.channel.restarts) == (link, restarts)
    assert "Turned away 127.0.0.1: it is not the device under test." in listener.notices


def test_a_device_that_still_has_the_login_of_an_earlier_run_is_served(listen):
    with mqtt_login(listen("xiaozhi-mqtt"), xiaozhi.CLIENT_ID_PREFIX + MAC, "old") as (_, code):
        assert code == mqtt.ACCEPTED


def test_only_the_expected_board_is_served():
    table = dial_in.DialIn(
        read_settings({"--mcp-listen": "127.0.0.1:0", "--mcp-transport": ["xiaozhi-mqtt"]}), Profile(), print
    )
    with contextlib.closing(table):
        table.serves(dial_in.Network(mac=MAC))
        port = httpx.URL(table.address).port
        assert [check_ota(port, mac).status_code for mac in (OTHER_MAC, MAC.upper())] == [403, 200]


def test_a_look_alike_is_turned_away_while_the_device_is_on_the_line(listen):
    with dial(listener := listen("websocket"), subprotocols=["arduino"]) as device:
        link = listener.channel.await_link()
        with pytest.raises(InvalidStatus):
            dial(listener)
        assert (device.subprotocol, listener.channel.link) == ("arduino", link)


def test_a_second_device_behind_the_same_address_stays_out_while_the_first_restarts(listen):
    with dial(listener := listen("websocket"), "/?token=first"):
        link, listener.channel.is_confirmed = listener.channel.await_link(), True
        with pytest.raises(InvalidStatus):
            dial(listener, "/?token=second")
    eventually(lambda: link.ended)
    with pytest.raises(InvalidStatus):
        dial(listener, "/?token=second")
    with dial(listener, "/?token=renewed"):
        assert listener.channel.await_link() not in (link, None)


@pytest.mark.parametrize(("says_goodbye", "restarts"), [(True, 0), (False, 1)])
def test_a_new_dial_is_a_restart_only_after_a_link_that_broke_off(listen, says_goodbye, restarts):
    with dial(listener := listen("websocket")) as device:
        link = listener.channel.await_link()
        device.close() if says_goodbye else device.socket.shutdown(socket.SHUT_RDWR)
        eventually(lambda: link.ended)
    with dial(listener):
        listener.channel.await_link()
        assert listener.channel.restarts == restarts


def test_tokens_in_the_url_and_the_headers_are_masked(listen):
    headers = {"Authorization": "Bearer in-a-header", "X-Api-Key": "an-api-key"}
    with dial(listen("websocket"), "/mcp/a-token-in-the-path?token=short&v=true", additional_headers=headers):
        text = "in-a-header an-api-key a-token-in-the-path short true mcp"
        assert SECRETS.mask(text) == "*** *** *** *** true mcp"


def test_nobody_dialling_is_bench_trouble(monkeypatch):
    monkeypatch.setattr(dial_in, "SHORTEST_WAIT_S", 0)
    settings = read_settings({"--mcp-listen": "127.0.0.1:0", "--mcp-timeout": "0.01"})
    table = dial_in.DialIn(settings, Profile(), print)
    with contextlib.closing(table), pytest.raises(BenchError, match=r"(?s)No device dialled ws://.*firewall"):
        table.add(None)


@pytest.mark.parametrize(
    ("sent", "message", "is_flawed"),
    [
        (b'{"session_id":"","type":"mcp","payload":%b}' % REPLY, REPLY, False),
        (b'{"payload": %b, "type": "mcp"}' % REPLY, REPLY, False),
        (b'{"type":"mcp","payload":{"jsonrpc":"2.0","id":"a"b"}}', b'{"jsonrpc":"2.0","id":"a"b"}', False),
        (b'{"type":"listen","state":"start"}', None, False),
        (REPLY, REPLY, True),
        (b'{"type":"mcp",,"payload":%b}' % REPLY, REPLY, True),
        (b'{"type":"mcp","payload":"{}"}', None, True),
        (b'{"type":"mcp"}', None, True),
        (b'{"type":"mcp","state":{"payload":1},"payload":%b}' % REPLY, REPLY, False),
        (b'{"type":"mcp","payload":{"jsonrpc":"2.0","id":1}}}', b'{"jsonrpc":"2.0","id":1}}', False),
    ],
)
def test_a_payload_comes_out_of_its_envelope_as_it_was_sent(sent, message, is_flawed):
    found = xiaozhi.unwrap(sent)
    assert (found.message, found.flaw is not None) == (message, is_flawed)


@pytest.mark.parametrize(
    "payload", [b"", b"[{}]", b"{", b'{"a":NaN}', b'{},"type":"system","command":"reboot"']
)
def test_only_an_object_goes_into_the_envelope(payload):
    assert not xiaozhi.fits(payload)


@pytest.mark.parametrize(
    ("text", "host"),
    [("80", None), (":80", None), (" Localhost:80 ", "localhost"), ("ws://[::1]:80/x", "::1")],
)
def test_the_address_as_people_write_it(text, host):
    assert parse_listen_address(text) == ListenAddress(host, 80)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"--mcp-listen": "127.0.0.1"}, "HOST:PORT"),
        ({"--mcp-listen": "127.0.0.1:8883"}, "no TLS"),
        ({"--mcp-listen": ":0", "--mcp-transport": ["sse"]}, "has one of"),
        ({"--mcp-listen": ":0", "--mcp-url": "127.0.0.1"}, "--mcp-url"),
        ({"--mcp-transport": ["xiaozhi-mqtt"], "--target": "esp32s3"}, "--build-dir"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        read_settings(options)
