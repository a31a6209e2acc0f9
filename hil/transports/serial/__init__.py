"""What the transports on serial lines share."""
