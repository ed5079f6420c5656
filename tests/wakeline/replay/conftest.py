import contextlib

import pytest

from tests.wakeline.cli.running import cli, in_terminal
from wakeline.replay.app import open_app
from wakeline.replay.batch import replay_all
from wakeline.replay.selection import Selection

__all__ = ["cli", "in_terminal"]


@pytest.fixture
def replay(client):
    """`await replay(agent, ...)` gives a row for each of the namespace's runs."""

    async def run(*agents, **settings):
        rows = []
        with contextlib.closing(Selection(client._connection)) as selection:
            selection.add(await client.runs(limit=1000))
            async with open_app(agents, **settings) as app:
                await replay_all(app, selection, rows.append)
        return rows

    return run
