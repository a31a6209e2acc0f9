"""What the small servers beside this file share: sessions, a list of tools, and calls of them."""

import json
import secrets
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "small", "version": "1"},
    },
    "ping": {},
    "tools/call": {"content": [{"type": "text", "text": "21"}]},
}


class ToolHandler(BaseHTTPRequestHandler):
    """Answers whatever it does not understand with status 400."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def call(self, name):
        """Runs a tool. False if it is too busy."""
        raise NotImplementedError

    def do_POST(self):
        try:
            message = json.loads(self.rfile.read(min(abs(int(self.headers["Content-Length"])), 2**17)))
            method, session = message["method"], self.headers["Mcp-Session-Id"]
            if method == "initialize":
                self.server.sessions.append(session := secrets.token_hex(16))
            if session not in self.server.sessions:
                return self.reply(404 if session else 400)
            if "id" not in message:
                return self.reply(202)
            if method == "tools/call" and not self.call(message["params"]["name"]):
                return self.reply(429, {"Retry-After": "1"})
            result = {"tools": self.server.tools} if method == "tools/list" else RESULTS[method]
            body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}, allow_nan=False)
        except (ValueError, LookupError, TypeError, RecursionError):
            return self.reply(400)
        return self.reply(200, {"Mcp-Session-Id": session, "Content-Type": "application/json"}, body.encode())

    def do_DELETE(self):
        if (session := self.headers["Mcp-Session-Id"]) in self.server.sessions:
            self.server.sessions.remove(session)
        self.reply(200)

    def do_GET(self):
        self.reply(405)

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ToolServer(ThreadingHTTPServer):
    """Keeps its newest `sessions` sessions, or all."""

    request_queue_size = 32

    def __init__(self, port, handler, tools, sessions=None):
        super().__init__(("127.0.0.1", port), handler)
        self.tools, self.sessions = tools, deque(maxlen=sessions)

    def handle_error(self, *_):
        pass
