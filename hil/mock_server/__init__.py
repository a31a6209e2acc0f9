"""The scripted MCP server that client firmware is tested against."""
