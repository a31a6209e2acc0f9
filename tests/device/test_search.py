"""Finding a device's address, port and path. Every address here is on loopback, or is never contacted."""

import os
import re
import socket

import pytest
from zeroconf import ServiceInfo, Zeroconf

from hil.bench import BoardInfo, Network
from hil.bench.backends.base import Backend
from hil.bench.boot import Startup
from hil.bench.console.console import ConsoleFeed
from hil.bench.console.crashes import CrashWatcher
from hil.bench.mentions import Rank, is_private
from hil.device.scan import paths_to_try
from hil.errors import BenchError
from tests.support.host_firmware import Server
from tests.support.mock_board import MockBoard, mock_board
from tests.support.mock_build import make_build
from tests.support.runs import run_pytest
from tests.support.suite_index import only

# Each xdist worker has addresses of its own, or it would hear the others' mDNS announcements as its board's.
NET = f"127.77.{os.environ.get('PYTEST_XDIST_WORKER', 'gw0').removeprefix('gw')}"
BOARD, OTHER = f"{NET}.2", f"{NET}.9"
MAC = "24:0a:c4:12:34:56"
TOKEN = ["Authorization: Bearer hush-hush"]


def heard(text, **network):
    feed, network = ConsoleFeed(), Network(**network)
    Startup(feed, CrashWatcher(feed), network, {}, print)
    feed.feed(f"{text}\n".encode())
    return network


@pytest.mark.parametrize(
    ("text", "port", "path"),
    [
        ("Connected! IP address: 10.0.0.7", None, None),
        ("[WiFi] Connected: 10.0.0.7\n[mcp] started on port 8000, endpoint /api/v1", 8000, "/api/v1"),
        ("Access URL: http://10.0.0.7:3000/mcp.", 3000, "/mcp"),
        ("[  812][I][main.cpp:91] setup(): Local IP address: 10.0.0.7", None, None),
        ("\x1b[0;35m[C][wifi:443]:   IP Address: 10.0.0.7\x1b[0m", None, None),
        ("Connecting to lab from NVS.....connected, IP: 10.0.0.7", None, None),
        ("I (5) mcp_client: Connected to 10.0.0.3:81\nI (7) mcp_client: got ip:10.0.0.7", None, None),
        ("IP 10.0.0.7\nMCP over TCP 4242", 4242, None),
        ("IP 10.0.0.7\nhttpd bound to :8123/v1", 8123, "/v1"),
        ("IP 10.0.0.7\nmcpPort=8123", 8123, None),
        ("IP 10.0.0.7\nMCP server on 8123", 8123, None),
        ("IP 10.0.0.7\nListening: 8123", 8123, None),
        ("IP 10.0.0.7\n12:30:45 transport 20, mac 24:0a:11, heap : 4000", None, None),
        ("Got IP address: 10.0.0.7/24", None, None),
        ("gateway 10.0.0.1, mask 255.255.255.0, me 10.0.0.7 is my ip\nIP 10.0.0.7", None, None),
        ("MQTT broker 10.0.0.3 port 1883\n10.0.0.7", None, None),
        ("('10.0.0.7', '255.255.255.0', '10.0.0.1', '8.8.8.8')", None, None),
        ("Device IP: 10.0.0.7\nMCP server ready: http://lamp.local:18791/mcp", 18791, "/mcp"),
        (
            "IP: 10.0.0.5\nI (9) esp_netif_handlers: sta ip: 10.0.0.7, mask: 255.0.0.0, gw: 10.0.0.1",
            None,
            None,
        ),
        (
            "WAN IP 8.8.4.4\nlink ip 169.254.7.7\nfirmware 1.2.3.4.5\nhttps://a.example/mcp\nip=10.0.0.7",
            None,
            None,
        ),
    ],
)
def test_the_likeliest_address_port_and_path(text, port, path):
    network = heard(text)
    likely = [mention for mention in network.mentions if mention.rank < Rank.FOREIGN]
    assert network.host == "10.0.0.7"
    assert next((mention.port for mention in likely if mention.port), None) == port
    assert next((mention.path for mention in likely if mention.path), None) == path


@pytest.mark.parametrize("host", ["8.8.8.8", "169.254.7.7", "100.64.0.1", "172.32.0.1"])
def test_only_private_addresses_are_candidates(host):
    assert not is_private(host)


def test_a_program_on_this_computer_leads_nowhere_off_loopback():
    text = "@hil ready ip=10.0.0.7\nServing http://10.0.0.7:81/mcp\nupstream http://10.0.0.8:82/mcp"
    network = heard(text, host="127.0.0.1", local=True)
    assert {network.host, *(mention.host for mention in network.mentions)} == {"127.0.0.1", None}
    assert {mention.port for mention in network.mentions} == {81, None}


def test_printed_paths_that_may_act_on_any_request_are_left_alone():
    paths = paths_to_try(heard("POST /factory-reset\nOTA: http://10.0.0.7/update\nPOST /v1/rpc").mentions)
    assert paths[0] == "/v1/rpc"
    assert not {"/factory-reset", "/update"} & set(paths)


class FakeBoard(Backend):
    """Its firmware is a server on loopback, at the next of `hosts` after each boot."""

    def __init__(self, says, hosts=(BOARD,), port=0, **server):
        super().__init__(BoardInfo("board", mac=MAC), Network(port_is_local=True))
        self.says, self.hosts, self.options, self.boots = says, list(hosts), server, 0
        self.server = Server(self.hosts[0], port, **server)

    def start(self, listener):
        self.listener, self.boots = listener, self.boots + 1
        text = self.says.format(host=self.hosts[0], port=self.server.port)
        listener.feed.feed(f"rst:0x1 (POWERON),boot:0x8 (SPI_FAST_FLASH_BOOT)\n{text}\n".encode())

    def reset(self, while_down):
        self.server.stop()
        while_down()
        self.hosts = self.hosts[1:] or self.hosts
        self.server = Server(self.hosts[0], self.server.port, **self.options)
        self.start(self.listener)

    def write(self, data):
        pass

    def close(self):
        self.server.stop()


@pytest.fixture
def on(device, monkeypatch):
    def on(board, **options):
        monkeypatch.setattr("hil.bench.opening._backend", lambda *_: board)
        return device(target="esp32s3", skip_autoflash="y", **options)

    return on


def test_another_server_on_the_console_gets_only_a_bare_handshake(on, device):
    with Server(OTHER) as other:
        board = FakeBoard(f"MCP server: http://{OTHER}:{other.port}/mcp\n{{host}}:{{port}}", path="/rpc")
        first_boot = board.server
        dut = on(board, mcp_header=TOKEN)
    assert dut.address == f"http://{BOARD}:{board.server.port}/rpc"
    assert device.said[-1].endswith(f"To skip the search: --mcp-endpoint :{board.server.port}/rpc")
    assert other.requests
    assert all(b'"initialize"' in request for request in other.requests)
    assert not any(b"hush" in request for request in other.requests + first_boot.requests)
    assert b"hush" in board.server.requests[-1]


def test_a_board_behind_a_token_on_a_usual_port_is_found(on, monkeypatch):
    board = FakeBoard("Connected! IP: {host}", path="/", refuses=lambda sent: b"hush" not in sent and 401)
    monkeypatch.setattr("hil.device.locator.USUAL_PORTS", (board.server.port,))
    assert on(board, mcp_header=TOKEN).address == f"http://{BOARD}:{board.server.port}/"


def test_the_board_is_followed_to_a_new_address(on):
    board = FakeBoard(f"gw {OTHER}\nIP {{host}} port {{port}}", hosts=[BOARD, f"{NET}.3", f"{NET}.44"])
    dut = on(board)
    dut.board.reset()
    assert (dut.address, dut.answers()) == (f"http://{NET}.44:{board.server.port}/mcp", True)


@pytest.mark.parametrize(("mac", "boots"), [(MAC.upper(), 1), ("24:0a:c4:12:34:5a", 2)])
def test_a_matching_mac_address_saves_the_reset(on, monkeypatch, tmp_path, mac, boots):
    (table := tmp_path / "arp").write_text(
        f"IP address HW type Flags HW address\n{BOARD} 0x1 0x2 {mac} * eth0\n"
    )
    monkeypatch.setattr("hil.bench.identity.ARP_TABLE", table)
    board = FakeBoard("IP {host}")
    on(board, mcp_endpoint=f":{board.server.port}/mcp")
    assert board.boots == boots


def test_with_no_proof_the_user_has_to_name_the_host(on):
    board = FakeBoard("Ready at http://{host}:{port}/mcp")
    board.can_reset = False
    with pytest.raises(BenchError, match=f"--mcp-url http://{BOARD}:{board.server.port}/mcp"):
        on(board, mcp_header=TOKEN)
    assert not any(b"hush" in request for request in board.server.requests)


def test_mdns_gives_what_the_console_does_not(on, device, monkeypatch):
    monkeypatch.setattr("hil.bench.board._SIGN_OF_LIFE_SECONDS", 0.1)
    board = FakeBoard("hello", path="/hidden")
    port, kind = board.server.port, "_mcp._tcp.local."
    service = ServiceInfo(
        kind, f"{port}.{kind}", port, properties={"path": "/hidden"}, addresses=[socket.inet_aton(BOARD)]
    )
    with Zeroconf(["127.0.0.1"]) as responder:
        responder.register_service(service, cooperating_responders=True)
        assert on(board).address == device(mcp_url=BOARD).address == f"http://{BOARD}:{port}/hidden"


@pytest.mark.parametrize(("path", "url"), [("/mcp_server", "http://{}/mcp_server"), (None, "tcp://{}")])
def test_a_url_with_no_port_or_path_is_searched(device, monkeypatch, path, url):
    with Server(BOARD, path="/status") as other, Server(BOARD, path=path) as server:
        monkeypatch.setattr("hil.device.locator.USUAL_PORTS", (other.port, server.port))
        found = device(mcp_url=BOARD, mcp_timeout="1.5").address
        assert found == url.format(f"{BOARD}:{server.port}") == device.said[-1].rpartition("--mcp-url ")[2]
        assert (device(mcp_url=found).address, len(device.said)) == (found, 1)


def test_a_search_that_fails_says_what_answered(device, monkeypatch):
    monkeypatch.setattr("hil.device.endpoint_table._ANNOUNCEMENT_S", 0)
    with (
        Server(path="/elsewhere") as server,
        pytest.raises(BenchError, match=r"404.*any usual or printed path"),
    ):
        device(mcp_url=f"127.0.0.1:{server.port}")


@pytest.mark.parametrize(
    "refuses",
    [
        lambda sent: b"text/event-stream" in sent and 404,
        lambda sent: b"*/*" not in sent and 406,
        lambda sent: b'"initialize"' in sent and b"2024-11-05" not in sent and 400,
        lambda sent: b'"initialize"' in sent and 500,
    ],
    ids=["no event streams", "only any type", "only the oldest revision", "no handshake"],
)
@pytest.mark.parametrize("path", ["", "/mcp"], ids=["searched", "given"])
def test_a_server_that_serves_a_plainer_request_is_no_bench_trouble(device, refuses, path):
    with Server(refuses=refuses) as server:
        assert device(mcp_url=f"127.0.0.1:{server.port}{path}").address.endswith("/mcp")


def test_a_refused_accept_header_is_one_failure_that_names_it(tmp_path):
    with Server(refuses=lambda sent: b"POST" in sent[:4] and b"text/event-stream" in sent and 404) as server:
        checks = only("test_accept.py", "test_ping.py", "equivalent_media_types")
        run = run_pytest(tmp_path, f"--mcp-url=127.0.0.1:{server.port}/mcp", *checks)
    assert (run.code, run.broken()) == (1, {"http.usual-accept"}), run.output
    assert "Accept: application/json, text/event-stream, which clients must send, got HTTP 404" in run.output
    assert "[cannot connect] The Accept header" in run.output
    assert ("received", "HTTP 404") in [
        (label, text[:8]) for label, text in run.outcomes("failed")[0].traffic
    ]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial.rfc2217")
def test_a_flashed_board_that_words_its_own_lines_is_found_by_its_reset_pin(device, monkeypatch, tmp_path):
    def reword(mock, data, show=MockBoard.print):
        *lines, pending[0] = (pending[0] + data).split(b"\n") if mock.mode == "running" else (b"",)
        for line in lines:
            if ready := re.match(rb"@hil ready .*streamable-http=:(\d+)", line):
                line = b"Connected! IP: 127.0.0.1\nServer ready on port " + ready[1]
            show(mock, b"" if b"sta ip" in line else line + b"\n")
        if mock.mode != "running":
            show(mock, data)

    pending = [b""]
    monkeypatch.setattr(MockBoard, "print", reword)
    with mock_board() as mock:
        dut = device(target="esp32s3", port=mock.url, build_dir=make_build(tmp_path / "b", announces=False))
        assert (dut.answers(), mock.boots, dut.board.crashes(dut.health.console.mark)) == (True, 2, [])
        assert "To skip the search" in device.said[-1]
        dut.close()
