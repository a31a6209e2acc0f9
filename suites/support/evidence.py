"""Evidence that several checks share."""

from collections.abc import Callable
from typing import TypeVar

from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck

T = TypeVar("T")


def once_only(context: CheckContext, find: Callable[[CheckContext], T]) -> T:
    """Like `context.once`, but if the device stops answering, only the first test to ask fails for it."""
    failed = context.once(_failures)
    if find in failed:
        raise SkipCheck("the device stopped answering in an earlier check that this one shares a step with")
    try:
        return context.once(find)
    except NoReply:
        failed.add(find)
        raise


def _failures(_: CheckContext) -> set[object]:
    return set()
