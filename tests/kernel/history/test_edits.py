import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kernel.driver import TOOLS, Session, hooked, user
from wakeline.kernel.history.edits import Changes, Edited, difference, patched
from wakeline.kernel.types.messages import Text

MESSAGES = st.lists(st.sampled_from("abcd").map(user), max_size=12).map(tuple)
EDITS = st.builds(
    Edited,
    st.none() | st.text("ab", max_size=6),
    st.sampled_from([None, (), ("look",), ("look", TOOLS[1])]),
    st.none() | MESSAGES,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(EDITS, EDITS, MESSAGES)
def test_a_stored_difference_gives_the_edit_back(previous, edited, history):
    stored = msgspec.json.encode(difference(previous, edited, history))
    assert patched(previous, msgspec.json.decode(stored, type=Changes | None), history) == edited


def redacted(message):
    return message.replace(
        blocks=tuple(
            block.replace(content=(Text(block.text.upper()),)) if message.role == "tool" else block
            for block in message.blocks
        )
    )


HOOKS = {
    "none": lambda messages, step: {},
    "redact": lambda messages, step: {"messages": [redacted(message) for message in messages]},
    "note": lambda messages, step: {"messages": [*messages, user("note " * 1000)]},
    "window": lambda messages, step: {"messages": [messages[0], *messages[1:][-20:]]},
    "clock last": lambda messages, step: {"instructions": f"{'rule ' * 1000} It is {step}."},
    "clock first": lambda messages, step: {"instructions": f"It is {step}. {'rule ' * 1000}"},
}


@pytest.mark.parametrize("hook", HOOKS)
def test_a_step_stores_only_what_is_new(hook):
    session = Session(hooks=hooked("before_model"))
    session.send()
    costs = []
    for step in range(30):
        before = session.stored_bytes
        session.compose(**HOOKS[hook](session.request.messages, step))
        session.report(*session.call("look"), f"{step} " + "x" * 500)
        costs.append(session.stored_bytes - before)
    assert max(costs[1:]) < 2200
    assert costs[-1] < costs[2] + 100
