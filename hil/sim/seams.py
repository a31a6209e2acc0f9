"""Where a fault takes hold of the clean device. docs/simulator.md has an example of each seam."""

import asyncio
import copy
import dataclasses
import functools
import operator
import sys
import zlib
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from hil.sim.device import Device, running
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import Json, RpcError
from hil.sim.engine.session import Call, Session
from hil.sim.http.messages import Request, Response
from hil.sim.http.streams import Event, Stream

Install = Callable[[Device], None]
Respond = Callable[[Request], Awaitable[Response]]
Parse = Callable[[bytes], Any]


def device() -> Device:
    """The device of the current boot."""
    return running.get()


def wrap(path: str) -> Callable[[Callable[..., Any]], Install]:
    """Put `wrapper(clean, *arguments)` in place of the method at `path`, such as "http.origin_allowed"."""
    owner_path, _, name = path.rpartition(".")

    def seam(wrapper: Callable[..., Any]) -> Install:
        def install(target: Device) -> None:
            owner = operator.attrgetter(owner_path)(target) if owner_path else target
            setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))

        return _described(install, wrapper)

    return seam


def handler(*methods: str) -> Callable[[Callable[[Handler, Call], Awaitable[Json]]], Install]:
    """Put `await wrapper(clean, call)` in place of these methods' handlers, or of every request's."""

    def seam(wrapper: Callable[[Handler, Call], Awaitable[Json]]) -> Install:
        def install(target: Device) -> None:
            engine = target.engine
            for method in methods:
                tables = (engine.listeners, engine.handlers, engine.stateless.handlers)
                table = next(each for each in tables if method in each)
                table[method] = functools.partial(wrapper, table[method])

        return _described(install, wrapper) if methods else wrap("engine.dispatch")(wrapper)

    return seam


def stateless_handler(*methods: str) -> Callable[[Callable[[Handler, Call], Awaitable[Json]]], Install]:
    """As `handler`, for 2026-07-28 alone. `clean` gives the whole result, with its resultType and _meta."""

    def seam(wrapper: Callable[[Handler, Call], Awaitable[Json]]) -> Install:
        def serve(clean: Handler, call: Call) -> Awaitable[Json]:
            return wrapper(clean, call) if call.method in methods or not methods else clean(call)

        return _described(wrap("engine.stateless.serve")(serve), wrapper)

    return seam


def stateless_result(*methods: str) -> Callable[[Callable[[Json, Call], None]], Install]:
    """As `result`, for the whole results of 2026-07-28."""
    return lambda edit: _described(stateless_handler(*methods)(_editing(edit)), edit)


def result(*methods: str) -> Callable[[Callable[[Json, Call], None]], Install]:
    """Let `edit(result, call)` change these methods' results in place."""
    return lambda edit: _described(handler(*methods)(_editing(edit)), edit)


def error(*methods: str) -> Callable[[Callable[[RpcError, Call], Json | None]], Install]:
    """Let `edit(error, call)` change these methods' errors in place, or return a result to send instead."""

    def seam(edit: Callable[[RpcError, Call], Json | None]) -> Install:
        async def wrapper(clean: Handler, call: Call) -> Json:
            try:
                return await clean(call)
            except RpcError as raised:
                if (instead := edit(raised, call)) is None:
                    raise
                return instead

        return _described(handler(*methods)(wrapper), edit)

    return seam


def incoming(edit: Callable[[Json, Session], None]) -> Install:
    """Let `edit(message, session)` change each incoming object in place, before it is validated."""

    def wrapper(clean: Callable[..., Any], message: Any, session: Session, channel: Any) -> Any:
        if isinstance(message, dict):
            edit(message, session)
        return clean(message, session, channel)

    return _described(wrap("engine.answer_message")(wrapper), edit)


def outgoing(edit: Callable[[Json], list[Json] | None]) -> Install:
    """Let `edit(message)` change each outgoing message in place, or return those to send instead."""

    def wrapper(clean: Callable[..., list[Json]], message: Json, session: Session | None) -> list[Json]:
        sent: list[Json] = []
        for each in copy.deepcopy(clean(message, session)):
            instead = edit(each)
            sent += [each] if instead is None else instead
        return sent

    return _described(wrap("engine.outgoing")(wrapper), edit)


def question(edit: Callable[[Json], None]) -> Install:
    """As `outgoing`, and `edit` also gets each input request within a result, as if it were a message."""

    def each(message: Json) -> None:
        result = message.get("result")
        for asked in (
            message,
            *(result.get("inputRequests", {}).values() if isinstance(result, dict) else ()),
        ):
            edit(asked)

    return _described(outgoing(each), edit)


def outgoing_bytes(edit: Callable[[bytes], bytes]) -> Install:
    """Send `edit(data)` in place of each encoded message or batch."""
    return _described(wrap("engine.encode")(lambda clean, payload: edit(clean(payload))), edit)


def parsing(wrapper: Callable[[Parse, bytes], Any]) -> Install:
    """Parse incoming bytes with `wrapper(clean, data)`."""
    return wrap("engine.parse")(wrapper)


def http(wrapper: Callable[[Respond, Request], Awaitable[Response]]) -> Install:
    """Answer each HTTP request with `await wrapper(clean, request)`."""
    return wrap("http.respond")(wrapper)


def http_response(edit: Callable[[Response, Request], None]) -> Install:
    """Let `edit(response, request)` change each HTTP response in place."""

    async def wrapper(clean: Respond, request: Request) -> Response:
        response = await clean(request)
        edit(response, request)
        return response

    return _described(http(wrapper), edit)


def sse_event(edit: Callable[[Event, Stream], bytes | None]) -> Install:
    """Let `edit(event, stream)` change each SSE event in place, or return the bytes to send instead."""

    def wrapper(clean: Callable[[Event, Stream], bytes], event: Event, stream: Stream) -> bytes:
        edited = dataclasses.replace(event)
        instead = edit(edited, stream)
        return clean(edited, stream) if instead is None else instead

    return _described(wrap("http.frame")(wrapper), edit)


def reboot(*last_words: str) -> NoReturn:
    """Print these lines, drop every socket and boot again."""
    board = device().board
    if last_words:
        board.console.print(*last_words, f"ELF file SHA256: {board.config.elf_sha[:9]}", "", "Rebooting...")
    board.restart()
    raise asyncio.CancelledError


def panic() -> NoReturn:
    """Crash with a CPU exception."""
    reboot(*device().board.chip.exception_dump(_caller_address()))


def abort() -> NoReturn:
    pc = _caller_address()
    reboot("", f"abort() was called at PC {pc:#x} on core 0", *device().board.chip.backtrace(pc))


def _caller_address() -> int:
    """Each function that crashes has an address of its own, as on a chip."""
    return 0x42010000 + zlib.crc32(sys._getframe(2).f_code.co_qualname.encode()) % 0x10000 * 4


def hang() -> NoReturn:
    """Answer nothing more until reset. Sockets stay open."""
    device().board.hang()
    raise asyncio.CancelledError


def leak(size: int) -> None:
    """Lose `size` bytes of heap, and abort when none is left."""
    heap = device().heap
    heap.leaked += size
    if not heap.free():
        abort()


def _editing(edit: Callable[[Json, Call], None]) -> Callable[[Handler, Call], Awaitable[Json]]:
    async def wrapper(clean: Handler, call: Call) -> Json:
        edited = copy.deepcopy(await clean(call))
        edit(edited, call)
        return edited

    return wrapper


def _described(install: Install, source: Callable[..., Any]) -> Install:
    install.__doc__ = source.__doc__
    return install
