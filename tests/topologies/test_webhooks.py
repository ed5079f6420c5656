from tests.support.waiting import until
from tests.wakeline.cli import running
from tests.workers.webhooks import conftest as fixtures
from tests.workers.webhooks.helpers import ECHO, posts, until_settled

cli, hurry, publish, receiver = running.cli, fixtures.hurry, fixtures.publish, fixtures.receiver


async def test_a_result_is_retried_given_up_and_resent(serve, store, receiver, publish, hurry, cli):
    hurry(give_up=0.001)
    receiver.answer = 500
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await publish("hi")
    await until(lambda: posts(worker, "dead"))
    receiver.answer = 204
    assert (await cli("resend", "--webhook", "crm", "--json")).rows == [{"resent": 1}]
    await until(lambda: posts(worker, "delivered"))
    await until_settled(store)
    assert (await cli("dead", "--json")).rows == []
