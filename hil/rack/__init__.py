"""Several boards: their inventory, their leases, and which test runs on which."""
