import hashlib

import pytest

from tests.kernel.driver import NOW_MS
from wakeline.kernel.log.commits import Position, Sealed, seal, unseal
from wakeline.kernel.log.events import AssistantMessage, Commit, RunCancelled, RunSucceeded, UserMessage
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.messages import Text
from wakeline.kernel.types.times import time_of

PARENT = Position(4, "abc")


def batch():
    return [
        AssistantMessage(run="r1", blocks=(Text("The answer \0 😀"),), stop_reason="stop"),
        RunSucceeded(run="r1", text="The answer \0 😀"),
        UserMessage(run="r2", blocks=(Text("Next"),)),
        RunCancelled(run="r2", text="", reason="cancel"),
    ]


def test_a_reader_puts_back_what_sealing_left_out():
    events = batch()
    sealed = seal(events, PARENT, NOW_MS)
    assert events == batch()
    assert (sealed.body.count(b"The answer"), sealed.body.count(b"r1")) == (1, 1)

    events.append(Commit(run="r2", id=sealed.position.commit, parent="abc"))
    for seq, event in enumerate(events, 5):
        event.session, event.seq, event.at = "s1", seq, time_of(NOW_MS)
    assert unseal("s1", sealed, PARENT) == events
    assert sealed.position.seq == 9


def test_a_change_to_any_byte_is_noticed():
    sealed = seal(batch(), PARENT, NOW_MS)
    for at in range(len(sealed.body)):
        body = bytearray(sealed.body)
        body[at] ^= 1
        with pytest.raises(StorageError, match=r"'s1'.* at 9 does not match its hash"):
            unseal("s1", sealed.replace(body=bytes(body)))


@pytest.mark.parametrize("parent", [Position(4, "other"), Position(3, "abc"), Position()])
def test_a_commit_out_of_its_place_is_noticed(parent):
    with pytest.raises(StorageError, match="does not follow"):
        unseal("s1", seal(batch(), PARENT, NOW_MS), parent)


@pytest.mark.parametrize(
    "body", [b"", b"\xff", b"[]", b'{"parent":"","at":0,"run":null,"events":[{"type":"user_message"}]}']
)
def test_a_body_that_is_not_a_commit_is_a_storage_error(body):
    with pytest.raises(StorageError, match="cannot be read"):
        unseal("s1", Sealed(Position(2, hashlib.sha256(body).hexdigest()[:16]), body))
