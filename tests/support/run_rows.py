"""What the stored view of runs must equal."""

from wakeline.projections.runs import follow


def runs_in(log):
    """The runs of one whole log, oldest first."""
    rows = {}
    for event in log:
        follow(rows, event)
    return list(rows.values())
