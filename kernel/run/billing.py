"""The request of the model call in progress, rebuilt from the state, and what it costs."""

from collections.abc import Sequence

from wakeline.kernel.history.history import History
from wakeline.kernel.history.token_estimates import block_tokens, message_tokens, overhead_tokens, text_tokens
from wakeline.kernel.requests import branch_prompts
from wakeline.kernel.rules import Rules
from wakeline.kernel.state.state import State, history_to_send, without_failed_reply
from wakeline.kernel.types.branch_kinds import TEXT_ONLY
from wakeline.kernel.types.messages import Block, Message, Usage
from wakeline.kernel.types.request import ModelRequest

_UNEDITED = State().edited


def sent_request(state: State, rules: Rules) -> ModelRequest:
    """`state` is that of the run or the branch, just after its `reasoning_started`."""
    edited, own = state.edited, rules.call_config(state).request
    tools = [rules.tools.get(each) if isinstance(each, str) else each for each in edited.tools or ()]
    request = own.replace(
        messages=history_to_send(state) if edited.messages is None else edited.messages,
        instructions=own.instructions if edited.instructions is None else edited.instructions,
        tools=own.tools if edited.tools is None else tuple(filter(None, tools)),
    )
    return branch_prompts.final_request(rules.definition, state, request)


def billed(state: State, rules: Rules, reported: Usage | None, output: Sequence[Block] = ()) -> Usage:
    """The usage of the call in progress, with its price. It is estimated if the provider reported none."""
    usage = reported
    if usage is None or not usage.total_tokens:
        run = state.run
        if state.edited == _UNEDITED and run and not (run.branch.purpose or run.repair.trial):
            by_size = rules.call_config(state).tokens + state.conversation.history.tokens()
        else:
            by_size = estimated_usage(sent_request(state, rules), "").input_tokens
        usage = Usage(_at_least_measured(state, by_size), block_tokens(output), estimated=True)
    cost = rules.costs.get(state.run.call.slot) if state.run else None
    # A model that knows more of a call than its tokens, such as its tier, has priced it already.
    return usage.replace(usd=round(cost(usage), 12)) if cost and usage.usd is None else usage


def expected_input(state: State, request: ModelRequest) -> int:
    return _at_least_measured(state, estimated_usage(request, "").input_tokens)


def _at_least_measured(state: State, by_size: int) -> int:
    """The larger of `by_size` and the provider's count for the last request plus the messages since."""
    counted, run = state.token_count, state.run
    if not counted.input_tokens or (run and (run.branch.purpose in TEXT_ONLY or run.repair.trial)):
        return by_size
    return max(by_size, counted.input_tokens + without_failed_reply(state).history.tokens(counted.messages))


def estimated_usage(request: ModelRequest, streamed: str) -> Usage:
    count = overhead_tokens(request) + _tokens(request.messages)
    return Usage(count, text_tokens(streamed), estimated=True)


def _tokens(messages: Sequence[Message]) -> int:
    return messages.tokens() if type(messages) is History else sum(map(message_tokens, messages))
