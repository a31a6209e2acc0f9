"""The MCP revisions. They are ISO dates, so they compare as strings."""

# Those in which a session opens with initialize.
HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
# The first in which each request says for itself what the handshake used to.
STATELESS = "2026-07-28"
REVISIONS = (*HANDSHAKE_REVISIONS, STATELESS)

OLDEST = REVISIONS[0]
LAST_HANDSHAKE = HANDSHAKE_REVISIONS[-1]

# Stands for the latest revision that the device agrees to, which is unknown until it has booted.
NEWEST = "newest"


def is_stateless(revision: str | None) -> bool:
    return revision in REVISIONS and revision not in HANDSHAKE_REVISIONS
