"""Talks to a gateway as a program on OpenAI's SDK would."""

import pytest
from openai import omit
from openai.lib.streaming.chat import ChatCompletionStreamState

from wakeline import Agent, tool
from wakeline.testing import FunctionModel, call

PATH = "/v1/chat/completions"
PICK = {"type": "function", "function": {"name": "pick", "parameters": {"type": "object"}}}
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
with_and_without_a_session = pytest.mark.parametrize("session", ["s", None])


def user(content):
    return {"role": "user", "content": content}


def result(tool_call, content):
    return {"role": "tool", "tool_call_id": tool_call.id, "content": content}


async def complete(sdk, messages, session=None, *, stream=False, model="a", headers=None, **fields):
    """The completion, which the SDK's own helper puts together if it is streamed."""
    headers = (headers or {}) | ({"Wakeline-Session": session} if session else {})
    messages = [user(messages)] if isinstance(messages, str) else messages
    fields |= {"model": model, "messages": messages, "extra_headers": headers}
    if not stream:
        return await sdk.chat.completions.create(**fields)
    state = ChatCompletionStreamState()
    options = {"stream": True, "stream_options": {"include_usage": True}}
    async for chunk in await sdk.chat.completions.create(**fields, **options):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


async def say(*arguments, **fields):
    return (await complete(*arguments, **fields)).choices[0].message.content


class Conversation:
    """Keeps the messages, as a chat app does."""

    def __init__(self, sdk, session, **fields):
        self.messages, self._sdk, self._session, self._fields = [], sdk, session, fields

    async def send(self, *messages):
        self.messages += [user(each) if isinstance(each, str) else each for each in messages]
        self.last = await complete(self._sdk, self.messages, self._session, **self._fields)
        message = self.last.choices[0].message
        self.messages.append(message.model_dump(include={"role", "content", "tool_calls"}))
        return message

    async def resend(self):
        """The last request again, from a client that does not say so."""
        unmarked = {"x-stainless-retry-count": omit}
        again = await complete(self._sdk, self.messages[:-1], self._session, headers=unmarked, **self._fields)
        return again.choices[0].message


class Shop:
    """Its agent pays when a message starts with "pay", says "Paid." after a result, and echoes the rest."""

    def __init__(self, may_pay=None, approval=False):
        self.payments, self.started = 0, 0

        @tool(approval=approval)
        async def pay(cents: int):
            self.started += 1
            if may_pay:
                await may_pay.wait()
            self.payments += 1
            return "paid"

        self.model, self.pay = FunctionModel(self._reply), pay
        self.agent = Agent("a", model=self.model, tools=[pay])

    def _reply(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            return "Paid."
        return call("pay", cents=5) if last.text.startswith("pay") else last.text
