"""Many seeds, on several cores."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from rich.progress import track

from tests.simulation.checkers.core_checkers import check
from tests.simulation.world import real_backend, simulate

_BATCH = 100


def run_seeds(seeds, processes):
    """Yields, for each batch, the faults by seed and a count of the events that were logged."""
    batches = [seeds[first : first + _BATCH] for first in range(0, len(seeds), _BATCH)]
    # The processes that a seed kills are never quite collected, so each batch gets a new interpreter.
    with ProcessPoolExecutor(processes, max_tasks_per_child=1) as pool:
        yield from track(pool.map(_run_batch, batches), "Simulating", len(batches), transient=True)


def _run_batch(seeds):
    faults, seen = {}, Counter()
    with real_backend() as backend:
        for seed in seeds:
            record = simulate(backend, seed)
            seen.update(event.type for log in record.logs.values() for event in log)
            try:
                found = check(record)
            except Exception as error:  # One seed must not cost the findings of all others.
                found = [("a checker raised", repr(error))]
            if found:
                faults[seed] = found
    return faults, seen
