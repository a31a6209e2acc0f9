"""A simulator process and a small client for it, both independent of the tester."""

import itertools
import json
import queue
import socket
import subprocess
import sys
import threading

import httpx

DEADLINE = 30
HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


class Simulator:
    def __init__(self, *options, prelude=""):
        program = f"{prelude}\nimport sys, hil.sim\nsys.exit(hil.sim.main())"
        command = [
            sys.executable,
            *(["-c", program] if prelude else ["-m", "hil.sim"]),
            "--exit-on-eof",
            *options,
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._lines = queue.Queue()
        threading.Thread(target=lambda: list(map(self._lines.put, self.process.stdout)), daemon=True).start()

    def expect(self, text):
        while text not in (line := self._lines.get(timeout=DEADLINE)):
            pass
        return line.strip()

    def type(self, line):
        print(line, file=self.process.stdin, flush=True)

    def answer(self, name, value):
        self.expect(f"@hil need {name}")
        self.type(f"@hil set {name} {value.encode().hex()}")

    def ready(self):
        self.url = "http://127.0.0.1" + self.expect("@hil ready").partition("streamable-http=")[2]
        return self

    def connect(self):
        return socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), DEADLINE)

    def close(self):
        self.process.stdin.close()
        try:
            assert self.process.wait(DEADLINE) == 0
        finally:
            self.process.kill()


def events(response):
    """Yield (event id, message) for each message in a reply."""
    if response.headers["Content-Type"] == "application/json":
        yield None, json.loads(response.read())
        return
    event_id = None
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "id":
            event_id = value
        elif field == "data" and value:
            yield event_id, json.loads(value)


class Peer:
    def __init__(self, url):
        self.url = url
        self.http = httpx.Client(headers=HEADERS, timeout=DEADLINE, trust_env=False, verify=False)
        self.heard = []
        self._ids = itertools.count(1)

    def initialize(self, revision="2025-11-25", **capabilities):
        client = {"name": "test", "version": "1"}
        hello = self.message(
            "initialize", protocolVersion=revision, capabilities=capabilities, clientInfo=client
        )
        response = self.post(hello)
        self.http.headers["MCP-Session-Id"] = response.headers["MCP-Session-Id"]
        self.greeting = response.json()["result"]
        self.notify("notifications/initialized")
        return self

    def message(self, method, /, **params):
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def post(self, payload, **headers):
        body = payload if isinstance(payload, bytes) else json.dumps(payload)
        return self.http.post(self.url, content=body, headers=headers)

    def notify(self, method, /, **params):
        assert self.post({"jsonrpc": "2.0", "method": method, "params": params}).status_code == 202

    def request(self, method, /, answer=None, **params):
        """Return the response. Earlier messages go to `heard`, and requests among them get `answer`."""
        with self.http.stream("POST", self.url, json=self.message(method, **params)) as response:
            for _, message in events(response):
                if "method" not in message:
                    return message
                self.heard.append(message)
                if "id" in message and answer is not None:
                    self.post({"jsonrpc": "2.0", "id": message["id"], "result": answer})
        return None

    def result(self, method, /, **params):
        return self.request(method, **params)["result"]

    def code(self, method, /, **params):
        return self.request(method, **params)["error"]["code"]

    def call(self, name, **arguments):
        return self.result("tools/call", name=name, arguments=arguments)

    def start_task(self, name, **arguments):
        return self.result("tools/call", name=name, arguments=arguments, task={})["task"]["taskId"]

    def free_heap(self):
        return self.call("hil.memory")["structuredContent"]["free_heap"]

    def listen(self, **headers):
        return self.http.stream("GET", self.url, headers=headers)
