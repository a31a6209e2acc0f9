"""MIME types."""

import re
from collections.abc import Iterator

from hil.client.finding import Finding
from hil.wire.jsonrpc import Json

MIME_TYPE = re.compile(r"[a-z0-9][\w!#$&^.+-]*/[a-z0-9][\w!#$&^.+-]*(\s*;.*)?", re.ASCII | re.IGNORECASE)


def is_mime_type(text: str) -> bool:
    return MIME_TYPE.fullmatch(text) is not None


def mime_findings(blocks: list[tuple[str, Json]]) -> Iterator[str]:
    """For image and audio blocks, each with the name of its source. A missing type breaks schema.result."""
    for name, block in blocks:
        if isinstance(mime_type := block.get("mimeType"), str) and not is_mime_type(mime_type):
            yield Finding(f"The {block['type']} from {name} has the MIME type {mime_type!r}.", block)
