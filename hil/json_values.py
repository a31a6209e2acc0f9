"""Reading JSON values whose shape nobody vouches for."""

from typing import Any


def as_object(value: object) -> dict[str, Any]:
    """What ought to be an object, or an empty one in its place."""
    return value if isinstance(value, dict) else {}
