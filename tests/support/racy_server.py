"""A server that notes what overlaps: `racy_server.py PORT LOG [FAULT]`. Its tool `write` is not read-only."""

import json
import os
import secrets
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT, LOG, FAULT = int(sys.argv[1]), sys.argv[2], "".join(sys.argv[3:])
SCHEMA = {"type": "object", "properties": {"value": {}}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "racy", "version": "1"},
    },
    "ping": {},
    "tools/list": {
        "tools": [
            {"name": "read", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}},
            {"name": "write", "inputSchema": SCHEMA},
        ]
    },
    "tools/call": {"content": []},
}
running, lock, sessions = [], threading.Lock(), set()


def call(name):
    with lock:
        running.append(name)
        together = sorted(running)
    if len(together) > 1:
        with open(LOG, "a") as log:
            print(*together, file=log)
        if FAULT == "exits":
            os._exit(1)
    time.sleep(0.01)
    with lock:
        running.remove(name)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        try:
            message = json.loads(self.rfile.read(min(abs(int(self.headers["Content-Length"])), 2**17)))
            method, session = message["method"], self.headers["Mcp-Session-Id"]
            if method == "initialize":
                sessions.add(session := secrets.token_hex(16))
            if session not in sessions:
                return self.reply(404)
            if "id" not in message:
                return self.reply(202)
            if method == "tools/call":
                call({"read": "read", "write": "write"}[message["params"]["name"]])
            body = json.dumps(
                {"jsonrpc": "2.0", "id": message["id"], "result": RESULTS[method]}, allow_nan=False
            )
        except (ValueError, LookupError, TypeError, RecursionError):
            return self.reply(400)
        return self.reply(200, {"Mcp-Session-Id": session, "Content-Type": "application/json"}, body.encode())

    def do_DELETE(self):
        sessions.discard(self.headers["Mcp-Session-Id"])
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


ThreadingHTTPServer.request_queue_size = 32
ThreadingHTTPServer.handle_error = lambda *_: None
ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
