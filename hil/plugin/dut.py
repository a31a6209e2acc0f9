"""pytest-embedded's `dut` in a test that also uses the mcp fixtures: both are then one device.

These wrap its fixtures of the same names, and pass them on untouched to every other test.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from hil.plugin.fixtures import CONTEXT
from hil.text import sanitize

if TYPE_CHECKING:
    from hil.bench import Console

_PROMPT_S = 0.05  # a line that has not ended by then is a prompt, and is passed on as it is
_MAX_PENDING_BYTES = 128 * 1024
_MAX_QUEUED_READS = 256


@pytest.fixture
def embedded_services(request: pytest.FixtureRequest, embedded_services: object) -> object:
    """None, so that pytest-embedded does not flash or open the device a second time."""
    if CONTEXT not in request.node.stash:
        return embedded_services
    asked = getattr(getattr(request.node, "callspec", None), "params", {})
    if request.node.stash[CONTEXT].settings.simulated and asked.keys() & {"embedded_services", "target"}:
        pytest.fail(
            "This test is for a chip, but the run has only the simulator. Add --target.", pytrace=False
        )
    return None


@pytest.fixture
def dut(request: pytest.FixtureRequest, dut: Any) -> Iterator[Any]:
    """A device under test. Beside `mcp`, it is that device's console, from a fresh boot."""
    if CONTEXT not in request.node.stash:
        yield dut
        return
    from pytest_embedded import Dut
    from pytest_embedded.utils import to_bytes

    if not isinstance(dut, Dut):
        pytest.fail("The mcp fixtures reach one device, so they do not go with --count.", pytrace=False)
    context = request.getfixturevalue("mcp_context")
    console = context.board.console
    dut.write = lambda data: console.write(to_bytes(data, "\n"))
    with _forwarding(console, request.getfixturevalue("msg_queue").put):
        context.reset()  # as pytest-embedded does before each test, so tests expect the boot log
        yield dut


@contextlib.contextmanager
def _forwarding(console: "Console", put: Callable[[bytes], None]) -> Iterator[None]:
    """By whole lines where it can, since half of a secret would not be masked."""
    reads: queue.Queue[bytes | None] = queue.Queue(_MAX_QUEUED_READS)

    def forward() -> None:
        pending = b""
        while True:
            try:
                if (data := reads.get(timeout=_PROMPT_S if pending else None)) is None:
                    return
                pending += data
                end = pending.rfind(b"\n") + 1 if len(pending) < _MAX_PENDING_BYTES else len(pending)
            except queue.Empty:
                end = len(pending)
            text, pending = pending[:end].decode(errors="surrogateescape"), pending[end:]
            with contextlib.suppress(OSError, EOFError):  # Ctrl-C ends the queue's process first
                put(sanitize(text).encode(errors="surrogateescape"))

    thread = threading.Thread(target=forward, name="hil-dut", daemon=True)
    thread.start()
    try:
        with console.tap(reads.put):
            yield
    finally:
        reads.put(None)
        thread.join()
