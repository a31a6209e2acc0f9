"""What stays the same between two sightings of one crash."""

import re
from dataclasses import dataclass, replace

_NAMED_FRAMES = 4
_BARE_FRAMES = 8  # without names, the panic handler's own frames cannot be left out
_FRAME = re.compile(r"(0x[0-9a-f]+)(?: (?!\(on the stack)(.+?)(?: at |, inlined|\(| \(|$))?")
_PANIC_HANDLER = re.compile(r"panic_abort|esp_system_abort|abort|__assert\w*|_esp_error_check_failed\w*")
_ALLOCATOR = re.compile(r"tlsf|multi_heap|heap_caps|^block_|_free_block|search_suitable")
_LIBRARY = re.compile(r"0x400[0-5]|_\w+_r$|(str|mem)[a-z]+$|\w*printf$")
# A line number would tell two lambdas apart, but would not outlast an edit.
_LAMBDA = re.compile(r"0x[0-9a-f]+ (?:operator\(\)|(?:(?! at ).)*[{<]lambda\()")
_HOST_RUNTIME = re.compile(r"__|\(")  # the last is a frame with no name
_CONSOLE_KIND = re.compile(r"([a-z-]+): (.+)")
_DAMAGE = ("stack-overflow", "heap-corruption")


@dataclass(frozen=True)
class Signature:
    """A crash without its registers, line numbers and times."""

    exception: str = ""  # empty without a console
    frames: tuple[str, ...] = ()  # innermost first; empty where they say nothing about the cause
    damaged: bool = False  # memory was damaged earlier, so the place of the crash is chance
    in_lambda: bool = False  # each tool of a sketch may be one, and they all have the same name

    @property
    def place(self) -> str:
        """The innermost frame outside the ROM and the C library."""
        return next((frame for frame in self.frames if not _LIBRARY.match(frame)), "")

    @property
    def is_distinct(self) -> bool:
        """RISC-V names only two frames. In the ROM or the C library, any null string leads to them."""
        is_telling = len(self.frames) > 2 or (bool(self.frames) and not _LIBRARY.match(self.frames[0]))
        return is_telling and not self.in_lambda

    def __str__(self) -> str:
        return " in ".join(filter(None, [self.exception, " < ".join(self.frames)]))


def signature(finding: str, backtrace: list[str]) -> Signature:
    if not (line := _CONSOLE_KIND.match(finding)):
        return Signature()
    kind, text = line.groups()
    if kind in _DAMAGE:
        return Signature(kind, damaged=True)
    named = re.search(r"panic'ed \((.+?)\)", text)
    exception = named[1] if named else re.sub(r"0x[0-9a-fA-F]+|\b\d+", "*", text)[:120]
    if kind == "watchdog":  # its backtrace is wherever the interrupt struck
        return Signature(exception)
    if kind == "sanitizer":  # its frames have no address
        backtrace = [f"0x0 {frame}" for frame in backtrace if not _HOST_RUNTIME.match(frame)]
    frames = _frames(backtrace)
    if caller := re.search(r"at PC (0x[0-9a-f]+)", text) if all(f.startswith("0x") for f in frames) else None:
        frames = list(dict.fromkeys([caller[1], *frames]))
    if any(map(_ALLOCATOR.search, frames)) or len(set(frames)) < len(frames) - 1:  # the second is recursion
        return Signature(exception, damaged=True)
    crash = Signature(exception, tuple(frames))
    own = (line for line in backtrace if (match := _FRAME.match(line)) and match[2] == crash.place)
    return replace(crash, in_lambda=bool(_LAMBDA.match(next(own, ""))))


def _frames(backtrace: list[str]) -> list[str]:
    """Function names outlast a rebuild, so they are used where the ELF gave them."""
    parsed = [(match, line.endswith("(on the stack)")) for line in backtrace if (match := _FRAME.match(line))]
    named = [
        (match[2], guess) for match, guess in parsed if match[2] and not _PANIC_HANDLER.fullmatch(match[2])
    ]
    # Words on the stack may be left over from earlier requests.
    if names := [name for name, guess in named if not guess] or [name for name, _ in named[:2]]:
        return names[:_NAMED_FRAMES]
    return [match[1] for match, guess in parsed if not guess][:_BARE_FRAMES]
