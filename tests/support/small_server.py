"""A legal server with little room: `small_server.py PORT SOCKETS SESSIONS CALLS_A_SECOND`."""

import sys
import threading
import time

from tool_server import ToolHandler, ToolServer

PORT, SOCKETS, SESSIONS, RATE = map(int, sys.argv[1:])
TOOLS = [{"name": f"read_{n}", "inputSchema": {"type": "object"}} for n in range(4)]
sockets, calls = threading.Semaphore(SOCKETS), []


class Handler(ToolHandler):
    def handle(self):
        if sockets.acquire(timeout=0.3):  # otherwise it hangs up
            try:
                super().handle()
            finally:
                sockets.release()

    def call(self, name):
        if sum(time.monotonic() - earlier < 1 for earlier in calls) >= RATE:
            return False
        calls.append(time.monotonic())
        return True


ToolServer(PORT, Handler, TOOLS, SESSIONS).serve_forever()
