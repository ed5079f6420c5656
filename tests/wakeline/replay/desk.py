"""A desk whose model looks an order up and refunds it. Its tools count their runs."""

from wakeline import Agent, Hook, tool
from wakeline.replay.verdicts import replay_session
from wakeline.testing import FunctionModel, call

ran = []


@tool(effect="read")
def look_up(order: int):
    ran.append("look_up")
    return f"Order {order} is ada@example.com's."


@tool
def refund(order: int, cents: int):
    ran.append("refund")
    return f"Refunded {cents}."


def reply(request):
    last = request.messages[-1]
    if last.role == "user":
        return call("look_up", order=7) if last.text.isdigit() else last.text
    if last.text.startswith("Order"):
        return call("refund", order=7, cents=int(request.messages[-3].text))
    return "Done."


def desk(**settings):
    return Agent("desk", **{"model": FunctionModel(reply), "tools": [look_up, refund]} | settings)


class Cap(Hook):
    def before_tool(self, ctx, call):
        return self.block("Too much.") if call.arguments.get("cents", 0) > 100 else None


def differences(rows):
    return sorted(row.difference or row.reason or row.verdict for row in rows)


async def replayed_log(app, log, runs):
    async def pages():
        yield log

    async def no_definition(version):
        return None

    return [row async for row in replay_session(app, log[0].session, runs, pages(), no_definition)]
