"""An agent with all three routers, which pick what the last prompt names."""

from wakeline import Agent, Reply, Skill, Speculation, State, Text, Transition, Usage, tool
from wakeline.testing import FunctionModel, call

_NAMES = ("billing", "gifts", "plan_and_execute")


@tool(effect="write")
def pay() -> str:
    """Pay."""
    return "paid"


def _route(request):
    conversation, question = request.messages[-1].text.split("</conversation>")
    prompt = conversation.splitlines()[-1]
    return _reply(next((name for name in _NAMES if name in prompt and name in question), "none"))


def answer(request):
    """It says the instructions in force, which a variant sets."""
    last = request.messages[-1]
    if request.instructions == "fail":
        raise ValueError
    if request.instructions == "pay" and last.role == "user":
        return ["I will pay.", call("pay")]
    if "Write a plan" in last.text:
        return "1. Look\n2. Leap"
    return _reply("A step is done." if "Carry out" in last.text else f"As told: {request.instructions}")


def _reply(text):
    return Reply((Text(text),), usage=Usage(90, 10))


def plain_agent(model=answer, **settings):
    return Agent("a", model=FunctionModel(model), tools=[pay], **settings)


def routed_agent(model=answer, **settings):
    moves = [Transition("billing", when="bills"), Transition("billing", guard=lambda _: False)]
    return plain_agent(
        model,
        router=FunctionModel(_route),
        states=[
            State("front", instructions="greet", transitions=moves),
            State("billing", instructions="bill"),
        ],
        skills=[Skill("gifts", description="Gifts.", instructions="wrap", routed=True)],
        strategy="auto",
        **{"speculation": Speculation(), **settings},
    )
