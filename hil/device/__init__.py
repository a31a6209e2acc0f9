"""The device under test: reaching it, using it in a check, and judging its health."""
