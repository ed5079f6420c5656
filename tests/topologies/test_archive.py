"""The archive's scripts run on every kind of server, and under the documented ACL rule."""

from tests.support.archive import archived, files_in, picture, segments_in
from tests.support.models import echo
from tests.support.waiting import outcome, until
from wakeline import Agent


async def test_sessions_are_archived_go_on_and_are_deleted(serve, client, store, folder_url):
    await serve(Agent("a", model=echo()), archive=folder_url)
    sessions = [f"s{number}" for number in range(6)]
    for session in sessions:
        await outcome(client, "a", ["look", picture()], session=session)
    await client.fork("s0", to="fork")
    await archived(store, "fork", *sessions)

    for session in ("fork", *sessions):
        await outcome(client, "a", "again", session=session)
        assert [each.text for each in await client.transcript(session)] == ["look", "look", "again", "again"]
        await client.delete(session)
    await until(lambda: segments_in(folder_url) + files_in(folder_url) == [])
