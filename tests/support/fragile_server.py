"""An MCP server that can reboot, hang and print to a console, as a test tells it to."""

import contextlib
import json
import secrets
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler

from tests.support.scripted_http import http

BOOT = ["ESP-ROM:esp32s3-20210327", "rst:0xc (RTC_SW_CPU_RST),boot:0x8 (SPI_FAST_FLASH_BOOT)", "entry 0x403c"]
PANIC = [
    "Guru Meditation Error: Core  0 panic'ed (LoadProhibited). Exception was unhandled.",
    "Backtrace: 0x42001234:0x3fc90000",
    "Rebooting...",
]
WATCHDOG = [
    "E (9000) task_wdt: Task watchdog got triggered. The following tasks/users did not reset the watchdog in time:",  # noqa: E501
    "E (9000) task_wdt:  - sensor_loop (CPU 0)",
    "E (9000) task_wdt: Tasks currently running:",
    "E (9000) task_wdt: CPU 0: worker",
    "I (9001) app: going on",
]
TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    for name in ("poke", "peek")
]


def short_waits(folder, watchdog_s=0.1):
    """The option for a profile with which a run does not wait long for what may come late."""
    if not (profile := folder / "device.toml").exists():
        profile.write_text(f"[limits]\nwatchdog_s = {watchdog_s}\nquiet_s = 0.05\n")
    return f"--mcp-profile={profile}"


class FragileServer:
    """`react(server, verb, body)` sees each request first. If it returns bytes, they are the response."""

    def __init__(self, react=lambda *_: None, *, sessions=64, tells_uptime=False, heap=None, down_s=0.3):
        """`heap(server)` gives the text of a tool `heap_info`."""
        self.react, self.reboots, self.bodies, self._heap = react, 0, [], heap
        self._most_sessions, self._down_s = sessions, down_s
        self._tools = TOOLS + [{**TOOLS[0], "name": "get_uptime"}] * tells_uptime
        self._tools += [{**TOOLS[0], "name": "heap_info"}] * bool(heap)
        self.sessions, self._booted = [], time.monotonic() - 100
        self._hung, self._closed, self._listeners = False, threading.Event(), []
        self._port, self._console = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
        self._number = self._port.getsockname()[1]
        self.url = f"--mcp-url=http://127.0.0.1:{self._number}/mcp"
        self.console = f"--port=socket://127.0.0.1:{self._console.getsockname()[1]}"

    def __enter__(self):
        _accept(self._port, self._serve)
        _accept(self._console, self._listeners.append)
        return self

    def __exit__(self, *_):
        self._closed.set()
        for each in (self._port, self._console, *self._listeners):
            _shut(each)

    def print(self, *lines):
        for listener in self._listeners:
            with contextlib.suppress(OSError):
                listener.sendall("".join(f"{line}\r\n" for line in lines).encode())

    def reboot(self, *last_words):
        """Returns the response to the request in flight, which is none."""
        self.reboots, self._hung = self.reboots + 1, False
        self.sessions, self._booted = [], time.monotonic()
        self.print(*last_words)
        if self._down_s:
            _shut(self._port)
            threading.Timer(self._down_s, self._boot, [last_words]).start()
        return b""

    def reboot_in(self, seconds):
        """Unless it has rebooted by then."""
        reboots = self.reboots
        threading.Timer(seconds, lambda: self.reboots == reboots and self.reboot()).start()

    def sees_headers(self, headers):
        """If it returns anything, the request gets no response."""

    def hang(self):
        self._hung = True

    def never(self):
        self._closed.wait()
        return b""

    def _boot(self, last_words):
        if not self._closed.is_set():
            self.print(*BOOT if last_words else ())
            self._port = socket.create_server(("127.0.0.1", self._number))
            _accept(self._port, self._serve)

    def _serve(self, connection):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 10**6))
                if server.sees_headers(self.headers) is None:
                    self.wfile.write(server._respond(self.command, body, self.headers["Mcp-Session-Id"]))

            do_GET = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        with connection, contextlib.suppress(OSError, ValueError):
            Handler(connection, None, None)

    def _respond(self, verb, body, session):
        if self._hung:
            return self.never()
        self.bodies.append(body)
        if (response := self.react(self, verb, body)) is not None:
            return response
        if verb != "POST":
            self.sessions = [each for each in self.sessions if each != session or verb == "GET"]
            return http(b"", 200 if verb == "DELETE" else 405)
        try:
            message = json.loads(body.decode())
            method, headers = message.get("method"), {}
        except (ValueError, AttributeError, RecursionError):
            return http(b"", 400)
        if self._most_sessions and method == "initialize":
            headers["Mcp-Session-Id"] = session = secrets.token_hex(16)
            self.sessions = [*self.sessions, session][-self._most_sessions :]
        if self._most_sessions and session not in self.sessions:
            return http(b"", 404 if session else 400)
        if "id" not in message or method is None:
            return http(b"", 202)
        return http({"jsonrpc": "2.0", "id": message["id"], **self._answer(message)}, **headers)

    def _answer(self, message):
        info = {"name": "fragile", "version": "1"}
        uptime = json.dumps({"uptime_ms": round(1000 * (time.monotonic() - self._booted))})
        is_heap = self._heap and "heap_info" in str(message.get("params"))
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            },
            "ping": {},
            "tools/list": {"tools": self._tools},
            "tools/call": {"content": [{"type": "text", "text": self._heap(self) if is_heap else uptime}]},
        }
        if (result := results.get(str(message["method"]))) is None:
            return {"error": {"code": -32601, "message": "No such method"}}
        return {"result": result}


def _accept(listener, serve):
    def loop():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=loop, daemon=True).start()


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
