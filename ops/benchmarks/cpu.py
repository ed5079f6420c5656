"""Meters the CPU time of other processes."""

from contextlib import suppress

import psutil


def cpu_seconds(pid: int) -> float:
    """Of a process and all its children, those that have ended included."""
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def children_seconds(pid: int) -> float:
    """Of its children alone. A worker has one, which keeps its leases."""
    return sum(cpu_seconds(each.pid) for each in psutil.Process(pid).children())
