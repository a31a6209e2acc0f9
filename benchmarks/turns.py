"""How often `mcp-hil compare --commands` is right while the delay drifts: `turns.py [TRIALS [AT_A_TIME]]`."""

import json
import math
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RUN_CLI = "import sys, hil.cli.main as cli; sys.exit(cli.main())"
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "drifting", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": []},
}


def delay() -> float:
    """From 16 to 44 ms, by the clock, so that both servers are on one network."""
    return 0.03 + 0.01 * math.sin(time.time() / 5) + 0.004 * math.sin(time.time() / 1.3)


def serve(port: int, factor: float) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = {"error": {"code": -32601, "message": "No such method"}}
            if message["method"] in RESULTS:
                answer = {"result": RESULTS[message["method"]]}
            body = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **answer}) * ("id" in message)
            time.sleep(delay() * factor)
            self.send_response(200 if body else 202)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        serve(int(sys.argv[2]), float(sys.argv[3]))
    trials = int(sys.argv[1]) if sys.argv[1:] else 20
    at_a_time = int(sys.argv[2]) if sys.argv[2:] else 4
    for factor in ("1.05", "1"):
        sides = [shlex.join([sys.executable, __file__, "--serve", "{port}", each]) for each in ("1", factor)]
        command = [sys.executable, "-c", RUN_CLI, "compare", "--commands", *sides, "--mcp-endpoint=/mcp"]
        with ThreadPoolExecutor(at_a_time) as pool:
            codes = [done.returncode for done in pool.map(subprocess.run, [command] * trials)]
        assert set(codes) <= {0, 1}
        print(f"{factor} times as slow: {sum(codes)} of {trials} were called a regression", flush=True)


if __name__ == "__main__":
    main()
