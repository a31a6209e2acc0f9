"""What the transports share on which the device dials and the tester listens."""
