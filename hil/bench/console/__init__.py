"""The console, and the boots and crashes that it shows."""
