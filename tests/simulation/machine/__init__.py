"""The simulated clock, network and Redis, and their faults."""
