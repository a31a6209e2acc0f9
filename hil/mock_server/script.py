"""What the server does during one run of the client."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Form = Callable[[Any], None]
"""Answers one HTTP request, through the `Responder` that it is given."""


@dataclass(frozen=True)
class Script:
    """How the server behaves, as changes to a plain one."""

    form: Form | None = None  # of each reply; plain JSON by default
    handshake_form: Form | None = None  # for the reply to initialize, if that differs
    scenario: Form | None = None  # used once instead, for the first request after the handshake
    scenario_in_handshake: bool = False  # or for initialize itself
    revision: str | None = None  # by default, the one that the client asks for
    capabilities: tuple[str, ...] = ("tools", "resources", "prompts", "logging", "completions")
    session_id: str | None = "{}"  # {} becomes a random text
    cursor: str = "{}"
    tool_pages: tuple[int, ...] = (2, 1)  # how many tools each page has
    padding: int = 0  # bytes added to the first page of each list, and to each other result
    token: str | None = None
    offers_stream: bool = False
    http_sse: bool = False  # the transport of 2024-11-05, whose stream begins with the place to POST to
    legal: bool = True  # if not, the client's answers to it are not held against the rules
    from_silence: bool = False  # no earlier session can still be going on
