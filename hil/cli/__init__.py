"""The `mcp-hil` command."""
