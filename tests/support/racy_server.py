"""A server that notes what overlaps: `racy_server.py PORT LOG [FAULT...]`. Only `read` is read-only."""

import os
import sys
import threading
import time

from tool_server import ToolHandler, ToolServer

PORT, LOG, FAULTS = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
SCHEMA = {"type": "object", "properties": {"value": {}}}
TOOLS = [
    {"name": "read", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": SCHEMA},
]
FAR = {"hangs", "dies", "reboots", "reboots-on-long-text"}
running, lock, hung = [], threading.Lock(), threading.Event()


class Handler(ToolHandler):
    garbles = False

    def reply(self, status, headers=None, body=b""):
        if "lists-from-one-buffer" in FAULTS and b'"tools": [' in body:
            self.server.buffer = body
            time.sleep(0.01)
            body = self.server.buffer
        if self.garbles:
            self.garbles, status, headers = False, 200, {"Content-Type": "application/json"}
            body = b'{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"\xc3"}}'
        elif hung.is_set():
            threading.Event().wait()
        if FAR.intersection(FAULTS):
            time.sleep(0.025)  # at any load, so that its cases overlap from the start
        closing = {"Connection": "close"} if "closes" in FAULTS else {}
        super().reply(status, (headers or {}) | closing, body)

    def call(self, name):
        self.garbles = "garbles" in FAULTS and "é" in str(name)
        if "hangs" in FAULTS and "\x01" in str(name):
            hung.set()
        if "dies" in FAULTS and "\x01" in str(name):
            os._exit(1)
        if "reboots-on-long-text" in FAULTS and len(str(name)) >= 97:
            self.server.sessions.clear()
        if name not in ("read", "write"):
            raise LookupError(name)
        with lock:
            running.append(name)
            together = sorted(running)
        if len(together) > 1:
            with open(LOG, "a") as log:
                print(*together, file=log)
            if "exits" in FAULTS:
                os._exit(1)
            if "reboots" in FAULTS:
                self.server.sessions.clear()
        time.sleep(0.01)
        with lock:
            running.remove(name)
        return True


ToolServer(PORT, Handler, TOOLS).serve_forever()
