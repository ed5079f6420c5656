"""Removes the `_created` series from the metrics page."""

from collections.abc import Iterable

from prometheus_client import Metric
from prometheus_client.registry import Collector


class WithoutCreated(Collector):
    """Those series double the number of counters, and are meaningless when summed."""

    def __init__(self, source: Collector) -> None:
        self._source = source

    def collect(self) -> Iterable[Metric]:
        for family in self._source.collect():
            family.samples = [each for each in family.samples if each.name != f"{family.name}_created"]
            yield family
