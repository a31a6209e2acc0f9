"""What the transports over HTTP share."""
