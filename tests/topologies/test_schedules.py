from tests.support.models import echo
from tests.topologies.test_suite import nothing_is_refused as nothing_is_refused
from tests.workers.schedules.test_firing import make_due, shows, text_of, yearly
from wakeline import Agent


async def test_a_schedule_is_declared_fired_and_removed(serve, client):
    await client.schedule(yearly("{other}"))
    await make_due(await client._store(), "{other}")
    await serve(Agent("a", model=echo()), schedules=[yearly()])
    assert await text_of(client, await shows(client, "{other}", fired=1)) == "go"
    await client.unschedule("{other}")
    assert [each.name for each in await client.schedules()] == ["s"]
