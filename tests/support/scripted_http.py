"""An HTTP server that sends whatever bytes a test tells it to."""

import contextlib
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler


def http(body, status=200, content_type="application/json", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"Content-Type": content_type, "Content-Length": len(body), "Connection": "close", **headers}
    lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


SSE_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"


def result(message, value=None):
    return {"jsonrpc": "2.0", "id": message["id"], "result": value or {}}


def minimal_mcp(message, tools=()):
    """The least that a tools-only server does."""
    if not isinstance(message, dict) or "id" not in message:
        return http(b"", 202)
    info = {"name": "scripted", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": list(tools)},
        "tools/call": {"content": []},
    }
    return http(result(message, results.get(message.get("method"))))


@contextlib.contextmanager
def scripted(answer, tls=None):
    """`answer(message, headers)` returns bytes, or yields them piece by piece. Gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                message = json.loads(body)
            except ValueError:
                message = None
            pieces = answer(message, self.headers)
            with contextlib.suppress(OSError):
                for piece in [pieces] if isinstance(pieces, bytes) else pieces:
                    self.wfile.write(piece)

        do_GET = do_DELETE = do_OPTIONS = do_POST

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}/mcp"
        finally:
            server.shutdown()
