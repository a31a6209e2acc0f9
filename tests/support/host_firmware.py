"""A small MCP server in the place of firmware: a program for --mcp-command, and a server for a thread."""

import argparse
import contextlib
import json
import os
import socket
import socketserver
import sys
import threading
import time

TOOL = {
    "name": "greet",
    "description": "Greets someone.",
    "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    "annotations": {"readOnlyHint": True},
}
LONGEST_NAME = 40


def answer(body, overflow=None):
    """The reply to a message, if it needs one. `overflow` is called for a name that is too long."""
    try:
        message = json.loads(body)
        method, params = message["method"], message.get("params", {})
        if "id" not in message:
            return None
        reply = {"jsonrpc": "2.0", "id": message["id"]}
    except (ValueError, LookupError, TypeError, RecursionError):
        return b'{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Invalid request"}}'
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    results = {
        "initialize": hello | {"serverInfo": {"name": "host", "version": "1"}},
        "ping": {},
        "tools/list": {"tools": [TOOL]},
    }
    with contextlib.suppress(LookupError, TypeError):
        if method == "tools/call" and isinstance(name := params["arguments"]["name"], str):
            if overflow and len(name) > LONGEST_NAME:
                overflow()
            results[method] = {"content": [{"type": "text", "text": "hello"}]}
    if isinstance(method, str) and method in results:
        return json.dumps(reply | {"result": results[method]}).encode()
    return json.dumps(reply | {"error": {"code": -32601, "message": "Not found"}}).encode()


class Server(socketserver.ThreadingTCPServer):
    """It serves HTTP at `path`, or JSON lines if that is None. `requests` has all that it was sent."""

    daemon_threads = True

    def __init__(self, host="127.0.0.1", port=0, path="/mcp", *, overflow=None, refuses=None, reuse=True):
        self.allow_reuse_address, self.path, self.overflow, self.refuses = reuse, path, overflow, refuses
        self.requests = []
        super().__init__((host, port), _Lines if path is None else _Http)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        pass

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Lines(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            if line.strip() and (reply := answer(line, self.server.overflow)):
                self.wfile.write(reply + b"\n")


class _Http(socketserver.StreamRequestHandler):
    def handle(self):
        head = b""
        while (line := self.rfile.readline()).strip():
            head += line
        lengths = [field[15:] for field in head.lower().splitlines() if field.startswith(b"content-length:")]
        body = self.rfile.read(min(int(lengths[0]), 10**6)) if lengths else b""
        method, path = head.decode("latin-1").split()[:2]
        self.server.requests.append(head + body)
        status, reply = self.server.refuses and self.server.refuses(head + body), b""
        if not status and (path != self.server.path or method != "POST"):
            status = 405 if path == self.server.path else 404
        if not status:
            reply = answer(body, self.server.overflow) or b""
            status = 200 if reply else 202
        fields = f"Content-Type: application/json\r\nContent-Length: {len(reply)}\r\nConnection: close"
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{fields}\r\n\r\n".encode() + reply)
        self.connection.shutdown(socket.SHUT_WR)


def command(*arguments):
    """The words that run it."""
    return (sys.executable, "-IS", __file__, *arguments)


def _leave_a_daemon(pid_file):
    """A great-grandchild in a session of its own, whose parent is gone."""
    if not os.fork():
        os.setsid()
        if pid := os.fork():
            with open(pid_file, "a") as file:
                print(os.getppid(), pid, file=file)
            os._exit(0)
        time.sleep(600)
        os._exit(0)
    os.wait()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--path", default="/mcp")
    parser.add_argument("--over", choices=["http", "tcp", "stdio"], default="http")
    parser.add_argument("--say", action="append", default=[], help="a line to print; %%d is the port")
    parser.add_argument("--on-overflow", help="Python to run for a name that is too long")
    parser.add_argument("--no-reuse", action="store_true")
    parser.add_argument("--daemon", metavar="PID_FILE")
    given = parser.parse_args()
    overflow = given.on_overflow and (lambda: exec(given.on_overflow))
    if given.daemon:
        _leave_a_daemon(given.daemon)
    if given.over == "stdio":
        for line in sys.stdin.buffer:
            if line.strip() and (reply := answer(line, overflow)):
                print(reply.decode(), file=sys.stderr, flush=True)
                print(reply.decode(), flush=True)
        return
    path = given.path if given.over == "http" else None
    server = Server(port=given.port, path=path, overflow=overflow, reuse=not given.no_reuse)
    for line in given.say:
        print(line.replace("%d", str(server.port)))  # unflushed, as firmware's printf is
    time.sleep(600)


if __name__ == "__main__":
    main()
