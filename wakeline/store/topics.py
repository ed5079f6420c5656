"""The topics of pub/sub notices, and the names of their channels.

A channel has the hash tag of the script that publishes on it. Sharded pub/sub needs that, and so does every
`PUBLISH` on ElastiCache Serverless.
"""

from typing import NamedTuple

from wakeline.store.keys import Keys, Partition

_OF_THE_NAMESPACE = ("slowed", "down")


class Topic(NamedTuple):
    """`due:AGENT`, `worker:ID`, `session:ID`, `run:ID`, or a kind with no name, such as `outbox:`.

    `partition` is set if only one partition's scripts publish on it.
    """

    kind: str
    name: str = ""
    partition: Partition | None = None

    def channels(self, keys: Keys) -> list[bytes]:
        is_everywhere = self.partition is None and self.kind not in _OF_THE_NAMESPACE
        partitions = keys.partitions if is_everywhere else [self.partition]
        return [channel_prefix(keys, each) + f"{self.kind}:{self.name}".encode() for each in partitions]

    def format_1_channel(self, keys: Keys) -> bytes:
        return keys.prefix + f"{self.kind}:{self.name}".encode()


def channel_prefix(keys: Keys, partition: Partition | None) -> bytes:
    """None is for the scripts of the namespace's own keys."""
    return partition.prefix if partition else keys.format.rpartition(b":")[0] + b":"
