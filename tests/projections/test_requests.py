import pytest

from tests.kernel.driver import TOOLS, Session, hooked, user
from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.log.events import ReasoningStarted
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.messages import Image
from wakeline.projections.requests import request_at


def test_earlier_requests_are_rebuilt_as_they_were_sent():
    session = Session(instructions="Be brief.", hooks=hooked("before_model"))
    session.send("r1", "Look", Image(url="https://example.com/a.png"))
    sent = []
    for changes in ({}, {"instructions": "Be kind.", "tools": TOOLS[:1]}, {"messages": [user("Hi")]}, {}):
        session.compose(**changes)
        sent.append(session.request)
        if len(sent) == 2:
            session.fail("provider_permanent", refusal=Refusal(("old_images",)))
        else:
            session.report(*session.call("look"))
    seqs = [event.seq for event in session.all(ReasoningStarted)]
    assert [request_at(iter(session.log), seq, session.rules.definition) for seq in seqs] == sent


@pytest.mark.parametrize(("seq", "message"), [(1, "is of type user_message"), (99, "has no event 99")])
def test_a_seq_that_announced_no_request_is_not_found(seq, message):
    session = Session()
    session.send()
    with pytest.raises(NotFound, match=message):
        request_at(session.log, seq, session.rules.definition)
