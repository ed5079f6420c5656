"""Which sessions need a worker, and which worker holds each."""
