"""Whatever is added to the prompts stream is run or refused, and holds up nothing behind it."""

import json
from itertools import chain

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from tests.support.arbitrary import JSON, SPLICES, seeded, spliced
from tests.support.models import echo
from tests.support.waiting import until
from wakeline import Agent, Limits, Refused
from wakeline.kernel.log.commands import Cancel, Prompt
from wakeline.store.shared.streams import Entry
from wakeline.workers.background.dead_letters import dead_fields_of
from wakeline.workers.background.entries import read_entry

LIMITS = Limits(max_prompt_bytes=8000, unknown_agent_seconds=0.01)
NAMES = st.sampled_from(["s", "{a}", "*", "\0", "a b\n", "é" * 128, "é" * 129]) | st.text(max_size=6)
ZONES = st.sampled_from(["Z", "", "+23:59", "-23:59", "+24:00"])
LIKELY = {
    "agent": st.just("a"),
    "text": st.text(min_size=1, max_size=9),
    "session": NAMES,
    "key": NAMES,
    "reply_to": NAMES,
    "context": st.dictionaries(NAMES, JSON, max_size=2).map(json.dumps)
    | st.sampled_from(['{"a":1e999}', '{"a":"\\ud83d"}', '{"a":%s}' % ("9" * 30), '{"a":%s}' % ("9" * 5000)]),
    "on_busy": st.sampled_from(["queue", "steer", "interrupt", "reject"]),
    "deadline": st.builds("{}{}".format, st.datetimes().map(lambda time: time.isoformat()), ZONES),
    "op": st.sampled_from(["", "prompt", "cancel"]),
}


@st.composite
def entry_fields(draw):
    """Mostly an entry that is nearly right, since one that is all noise is refused at its first field."""
    required = draw(st.sampled_from([("agent", "text")] * 3 + [("session", "op"), ("text",)]))
    names = dict.fromkeys([*required, *draw(st.lists(st.sampled_from(list(LIKELY)), max_size=3))])
    pairs = [[name.encode(), draw(LIKELY[name]).encode()] for name in names]
    match draw(st.integers(0, 3)):
        case 1:
            pair = draw(st.sampled_from(pairs))
            pair[1] = spliced(pair[1], draw(SPLICES))
        case 2:
            pairs.append([draw(st.binary(max_size=70) | st.just(b"text")), draw(st.binary())])
    return list(chain(*pairs))


@seeded(300)
@given(entry_fields())
def test_any_entry_is_a_command_or_a_refusal_that_can_be_stored(fields):
    _, session, address, command = read_entry(Entry("1-0", fields), LIMITS)

    assert 0 < len(session.encode()) <= LIMITS.max_session_id_bytes
    assert address.encode().count(b"\n") == 1
    if isinstance(command, Refused):
        assert command.kind in ("invalid_prompt", "limit")
        assert len(command.message.encode()) < 1000
        assert json.loads(dead_fields_of(fields))
    else:
        assert msgspec.json.decode(msgspec.json.encode(command), type=Prompt | Cancel) == command


async def test_a_worker_answers_any_entries(serve, raw, namespace, caplog):
    examples = [[b"agent", b"a", b"text", text] for text in (b"x", b"", b"x" * (LIMITS.max_prompt_bytes + 1))]
    seeded(200)(given(entry_fields())(lambda fields: examples.append(fields)))()
    await serve(Agent("a", model=echo()), limits=LIMITS)

    owed, maybe = set(), set()
    for fields in examples:
        entry = await raw.execute_command("XADD", f"{namespace}:prompts", "*", *fields)
        _, _, address, command = read_entry(Entry(entry, fields), LIMITS)
        if type(command) is not Cancel:
            owed.add(entry)
        elif address.key:  # A cancel has no result, unless its key is unknown.
            maybe.add(entry)

    async def all_results():
        streams = [stream async for stream in raw.scan_iter(f"{namespace}:results*", 10_000)]
        results = {each["prompt"]: each for stream in streams for _, each in await raw.xrange(stream)}
        return results.keys() - maybe == owed and results.values()

    ends = {result.get("failure_kind", result["status"]) for result in await until(all_results)}
    assert {"succeeded", "invalid_prompt", "limit"} <= ends
    assert not {"storage", "internal", "crash_loop"} & ends
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
