"""Cases of several steps: sessions, subscriptions, tasks and dropped streams, and many repeats."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from hil.fuzz.slots import slots_of
from hil.fuzz.steps import ID, OBLIGING, SIDE, TASK, Action, Case, Step
from hil.fuzz.surface import Surface, Template, Tool
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json

_ASKS = re.compile(r"roots|sampl|elicit|\bask", re.IGNORECASE)
_ANSWERS: list[Json] = [
    {"result": {"roots": [{"uri": "file:///a", "name": "a"}]}},
    {"result": {"role": "assistant", "model": "a", "content": {"type": "text", "text": "a"}}},
    {"result": {"action": "accept", "content": {"a": "a"}}},
    {"error": {"code": 1, "message": "a"}},
]


class Sequences:
    """Generates cases of several steps."""

    def __init__(self, surface: Surface, random: Random) -> None:
        self._surface, self._random = surface, random
        self._calls = [self._call(tool) for tool in surface.tools if tool.task_support != "required"]
        self._tasks = [self._call(tool, as_task=True) for tool in surface.task_tools]
        self._idle = Step("send", surface.idle, SIDE)

    def stories(self) -> Iterator[Case]:
        """First each way to set something up with each way to take it down, then random walks."""
        pairs = [(*start, *ending) for start in self._starts() for ending in self._endings(start)]
        self._random.shuffle(pairs)
        yield from pairs
        while True:
            moves = [
                step for start in self._starts() for part in (start, *self._endings(start)) for step in part
            ]
            steps = self._random.choices(moves, k=self._random.randint(3, 9))
            # A device has few sockets, so the second client only ever waits for its replies.
            yield tuple(
                replace(step, client=OBLIGING)
                if step.action == "send" and self._random.random() < 0.2
                else step
                for step in steps
            )

    def bursts(self) -> Iterator[Case]:
        """Tables fill up and counters wrap."""
        surface = self._surface
        yield (replace(self._idle, repeat=260),)
        yield (replace(surface.opening.step(), repeat=20),)
        for uri in surface.uris[-1:]:
            yield tuple(self._subscribe(f"{uri}{number}") for number in range(40))
        yield from ((replace(task, repeat=20),) for task in self._tasks[:1])
        yield (Step("listen", client=SIDE), Step("drop", client=SIDE)) * 6
        for times in itertools.count(1):
            for template in self._random.sample(surface.templates, len(surface.templates)):
                yield (replace(template.step(), repeat=min(18 * times, 300)),)

    def answers(self) -> Iterator[Case]:
        """Odd answers to the device's own requests, for the tools that seem to make some."""
        tools = [t for t in self._surface.tools if _ASKS.search(f"{t.name} {t.listing.get('description')}")]
        slots = [slot for answer in _ANSWERS for slot in slots_of(Template(answer, focus=()))]
        while tools and not self._surface.fields:
            slot, call = self._random.choice(slots), self._call(self._random.choice(tools))
            value = self._random.choice(slot.values[self._random.choice([0, 0, 1])])
            yield Step("answer", slot.put(value), OBLIGING), replace(call, client=OBLIGING)

    def _starts(self) -> Iterator[Case]:
        listen, pick = Step("listen", client=SIDE), self._random.choice
        yield from ((self._idle,), (listen,), (listen, listen))
        if self._surface.uris:
            subscribe = self._subscribe(self._surface.uris[0])
            yield from ((subscribe,), (subscribe, subscribe), (listen, subscribe))
        if self._calls:
            yield (replace(pick(self._calls), action="post"),)
        if self._tasks:
            yield (pick(self._tasks),)
            yield pick(self._tasks), self._request("tasks/result", {"taskId": TASK})

    def _endings(self, start: Case) -> Iterator[Case]:
        """Each is followed by uses of what it may have freed."""
        others = [replace(call, client=OBLIGING) for call in self._calls]
        uses = [*self._random.sample(others, min(len(others), 4)), start[-1], self._idle]
        cancel = jsonrpc.notification("notifications/cancelled", {"requestId": ID})
        endings = [Step(action, client=SIDE) for action in ("drop", "end", "close")]
        endings += [
            Step("send", jsonrpc.encode(cancel), SIDE),
            replace(self._surface.opening.step(), client=SIDE),
        ]
        if b"resources/subscribe" in start[-1].payload:
            endings.append(self._request("resources/unsubscribe", {"uri": self._surface.uris[0]}))
        if b'"task' in start[-1].payload:
            looks = [self._request(method, {"taskId": TASK}) for method in ("tasks/get", "tasks/result")]
            uses = [looks[0], self._request("tasks/list"), looks[1], looks[0]]
            endings += [self._request("tasks/cancel", {"taskId": TASK}), looks[0]]
        for ending in endings:
            yield ending, ending, *uses

    def _call(self, tool: Tool, *, as_task: bool = False) -> Step:
        return Step("send", jsonrpc.encode(self._surface.call(tool, tool.arguments, as_task=as_task)), SIDE)

    def _subscribe(self, uri: str) -> Step:
        action: Action = "post" if self._surface.fields else "send"  # there it lasts as long as its request
        return Step(action, jsonrpc.encode(self._surface.subscription(uri)), SIDE)

    def _request(self, method: str, params: Json | None = None) -> Step:
        return Step("send", jsonrpc.encode(self._surface.request(method, params)), SIDE)
