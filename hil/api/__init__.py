"""What a device offers to clients, and which changes to it would break them."""
