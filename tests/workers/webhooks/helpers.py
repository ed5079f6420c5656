from itertools import chain

from tests.support.waiting import metric, until
from wakeline import Agent
from wakeline.store.store import to_dict
from wakeline.testing import FunctionModel

ECHO = Agent("echo", model=FunctionModel(lambda request: request.messages[-1].text))


async def stream(store, key):
    found = await store.link.call("XRANGE", key, "-", "+")
    return [
        {"id": entry.decode()} | {name.decode(): value.decode() for name, value in to_dict(flat).items()}
        for entry, flat in found
    ]


async def add_result(store, number, name="crm", **fields):
    fields = {"prompt": f"{number}-0", "session": f"s{number}", "status": "succeeded", "text": "", **fields}
    return await store.link.call("XADD", store.keys.results(name), "*", *chain(*fields.items()))


def posts(worker, outcome, name="crm"):
    return metric(worker, "webhook_posts_total", webhook=name, outcome=outcome)


async def until_settled(store, name="crm"):
    """Nothing is pending, and the webhook's own keys are gone."""
    results = store.keys.results(name)
    own = [b"%b{%b}:webhook-%b" % (store.keys.prefix, results, kind) for kind in (b"due", b"state")]

    async def is_settled():
        pending = await store.link.call("XPENDING", results, "wakeline-webhook")
        return not pending[0] and not await store.link.call("EXISTS", *own)

    await until(is_settled)
