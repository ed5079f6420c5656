from tests.faults.crew import Crew
from tests.support.receiver import SECRET, Receiver

APP = """
import os
from wakeline import Agent, Webhook
from wakeline.testing import FunctionModel

echo = Agent("echo", model=FunctionModel(lambda request: request.messages[-1].text))
crm = Webhook("crm", url=os.environ["CRM_URL"], secret=os.environ["CRM_SECRET"])
"""


async def test_a_killed_workers_post_is_made_again_with_its_id(tmp_path, server, namespace, raw):
    (app := tmp_path / "app.py").write_text(APP)
    async with Receiver() as receiver:
        receiver.answer = receiver.hang
        variables = {"CRM_URL": receiver.url, "CRM_SECRET": SECRET}
        with Crew(tmp_path, server.url, namespace, app=app, variables=variables) as crew:
            [worker] = await crew.start(1, "--lease", 1)
            await raw.xadd(f"{namespace}:prompts", {"agent": "echo", "text": "hi", "reply_to": "crm"})
            await receiver.until_got(1)
            worker.kill()
            receiver.answer = 204
            await crew.start(1)
            first, second, *_ = await receiver.until_got(2)
    assert (first.id, first.body) == (second.id, second.body)
    assert first.headers["webhook-signature"] != second.headers["webhook-signature"]
