"""One MCP session: its transcript, and the rules applied to every message."""
