"""Tools that are known only once a worker has started."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from wakeline.workers.tools.schema_validation import SchemaTool


class ToolSource(ABC):
    """A provider of tools, listed in an agent's `tools`. It holds no connection, so workers can share it."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Sequence[SchemaTool]]:
        """Connect for the worker's lifetime. The tools are part of the agent's version, so keep their order.

        Raises `SetupError` if they cannot be listed, which stops the worker before it has claimed anything.
        """
