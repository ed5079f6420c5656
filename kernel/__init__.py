"""The kernel: events, state and the step function. No I/O, clock or randomness."""
