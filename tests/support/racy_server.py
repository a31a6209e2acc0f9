"""A server that notes what overlaps: `racy_server.py PORT LOG [FAULT]`. Its tool `write` is not read-only."""

import os
import sys
import threading
import time

from tool_server import ToolHandler, ToolServer

PORT, LOG, FAULT = int(sys.argv[1]), sys.argv[2], "".join(sys.argv[3:])
SCHEMA = {"type": "object", "properties": {"value": {}}}
TOOLS = [
    {"name": "read", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": SCHEMA},
]
running, lock, hung = [], threading.Lock(), threading.Event()


class Handler(ToolHandler):
    def reply(self, status, headers=None, body=b""):
        if hung.is_set():
            threading.Event().wait()
        closing = {"Connection": "close"} if FAULT == "closes" else {}
        super().reply(status, (headers or {}) | closing, body)

    def call(self, name):
        if FAULT == "hangs" and "\x01" in str(name):
            hung.set()
        if name not in ("read", "write"):
            raise LookupError(name)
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
        return True


ToolServer(PORT, Handler, TOOLS).serve_forever()
