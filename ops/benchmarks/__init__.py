"""Workload W on several runtimes, and the other parts of `make bench`. Each `--help` has a method."""


class BenchmarkError(Exception):
    """The benchmark cannot go on. The message says why."""
