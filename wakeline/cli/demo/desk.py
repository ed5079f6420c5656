"""The demo's second app: a front desk with routers for its state, skill and reasoning mode."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator

from wakeline import Agent, ModelRequest, Reply, Skill, Speculation, State, Text, Transition
from wakeline.kernel.run.billing import estimated_usage
from wakeline.workers.models.base import CallOptions, Connection, Emit, Model

_FIRST_WORD_SECONDS = 0.25
_WORD_SECONDS = 0.035
_ROUTER_SECONDS = 0.4
_PRICE = "Gift wrapping costs $3, and comes with a card."


class _ScriptedDesk(Model):
    """It routes by keyword, and knows the price of gift wrapping only from the skill."""

    name = "test:scripted"

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        yield Connection(self._complete, self.name)

    async def _complete(self, request: ModelRequest, emit: Emit, options: CallOptions) -> Reply:
        conversation, is_routing, question = request.messages[-1].text.partition("</conversation>")
        is_about_gifts = "gift" in conversation.lower()
        if is_routing:
            await asyncio.sleep(_ROUTER_SECONDS)
            text = "gifts" if is_about_gifts and "\ngifts:" in question else "none"
        else:
            text = "We are open from nine to six, on every day but Sunday."
            if is_about_gifts:
                text = f"Yes. {_PRICE}" if _PRICE in request.instructions else "Sorry, we do not wrap gifts."
            await asyncio.sleep(_FIRST_WORD_SECONDS)
            for word in re.findall(r"\S+\s*", text):
                await asyncio.sleep(_WORD_SECONDS)
                emit("text", word)
        return Reply((Text(text),), model=self.name, usage=estimated_usage(request, text))


def desk_agent(name: str, model: str | Model) -> Agent:
    return Agent(
        name,
        model=model,
        instructions="You are a shop's front desk. It is open from nine to six, but not on Sunday. Be brief.",
        states=[
            State("helping", transitions=[Transition("complaints", when="the user is angry")]),
            State("complaints", instructions="Apologise, and offer a call from a manager."),
        ],
        skills=[Skill("gifts", description="Questions on gift wrapping.", instructions=_PRICE, routed=True)],
        strategy="auto",
        speculation=Speculation(),
        max_steps=5,
    )


desk = desk_agent("desk", _ScriptedDesk())
