"""`python -m tests.simulation --seeds 1000` looks for faults, and `--seed 7` shows one seed's story."""

import argparse
import os
import sys
from collections import Counter

from tests.simulation.batches import run_seeds
from tests.simulation.checkers.core_checkers import check
from tests.simulation.trace import trace_of
from tests.simulation.world import real_backend, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this seed and print its trace")
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    asked = parser.parse_args()
    if asked.seed is not None:
        with real_backend() as backend:
            record = simulate(backend, asked.seed)
        faults = check(record)
        print(trace_of(record), *(f"{checker}: {fault}" for checker, fault in faults), sep="\n")
        return bool(faults)

    seeds, failed, seen = range(asked.first, asked.first + asked.seeds), 0, Counter()
    for faults, more in run_seeds(seeds, asked.processes):
        failed, seen = failed + len(faults), seen + more
        for seed, [(checker, fault), *_] in faults.items():
            print(f"Seed {seed}, {checker}: {fault}", flush=True)
    print(
        f"{len(seeds) - failed:,} of {len(seeds):,} seeds pass.", "Replay one with SEED=n." if failed else ""
    )
    print("Their logs hold:", ", ".join(f"{count:,} {kind}" for kind, count in seen.most_common()))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
