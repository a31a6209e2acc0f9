"""What joins the fuzzer to a run: its options, its device, saved cases and outcomes."""
