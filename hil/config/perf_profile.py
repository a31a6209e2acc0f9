"""The `[perf]` table of a profile."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from hil.config.files import Table

HEAP_FIGURES = ("free", "largest_block", "stack_headroom")


def _heap_pattern(text: str) -> str:
    try:
        groups = re.compile(text).groupindex
    except re.error as error:
        raise ValueError(f"not a regular expression ({error}).") from None
    if "free" not in groups:
        raise ValueError(r"it needs a group named free, as in 'heap: (?P<free>\d+)'.")
    return text


class HeapSource(Table):
    """A tool whose result is JSON with these members, or a pattern with groups named like the figures."""

    tool: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    free: str = "free_heap"
    largest_block: str = "largest_block"
    stack_headroom: str = "stack_headroom"
    console: Annotated[str, AfterValidator(_heap_pattern)] | None = None
    every_s: PositiveFloat | None = None  # for a line that the firmware prints by the clock

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.tool is None and self.console is None:
            raise ValueError("name a tool, a console pattern, or both.")
        return self


class SizedReply(Table):
    """A tool whose reply is as long as one of its arguments says."""

    tool: str
    argument: str


class Budget(Table):
    """The range that a measured figure has to stay in."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min or max, as in { max = 50 }.")
        return self


class Perf(Table):
    """The `[perf]` table."""

    tools: list[str] | None = None  # globs; narrows the allowed tools that are called over and over
    rate: PositiveInt | None = None  # calls a second, for the fixed-rate run
    heap: HeapSource = HeapSource(tool="hil.memory")
    sized_reply: SizedReply = SizedReply(tool="hil.reply", argument="bytes")
    budgets: dict[str, Budget] = Field(default_factory=dict)  # by a glob of figure names
