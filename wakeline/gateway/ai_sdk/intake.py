"""Stores what is new in a request, and finds the message that its response is to build."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from wakeline.gateway.ai_sdk.answer import IDS, answer_id
from wakeline.gateway.ai_sdk.request import Request, UIMessage
from wakeline.gateway.chat.follower import Follower
from wakeline.gateway.chat.going_back import Replacement
from wakeline.gateway.chat.intake import Chat
from wakeline.gateway.chat.message_ids import prompt_seq_in
from wakeline.gateway.chat.reading import Reading, is_prompt, starts_turn
from wakeline.gateway.errors import Rejected, bad_request
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.log.events import Event, UserMessage
from wakeline.kernel.types.messages import JsonObject


@dataclass
class Subject:
    """The message of a response: `logged` are its prompt and the events since, and `held` the client's parts.

    With nothing `logged`, it answers a prompt that is still queued: that of the message `awaited`.
    With neither, it is the next prompt's, unless a run resumes the last turn.
    """

    follower: Follower
    logged: Sequence[Event] = ()
    held: Sequence[JsonObject] = ()
    awaited: str | None = None
    last_turn: Sequence[Event] = ()


async def resumed(chat: Chat) -> Subject | None:
    reading = await chat.read()
    follower = await chat.follow(reading)
    if not follower.open_prompts:
        return None
    last = _since(reading, reading.prompts[-1].seq) if reading.prompts else ()
    return Subject(follower, last) if reading.state.run else Subject(follower, last_turn=last)


async def take_in(chat: Chat, request: Request, request_id: str | None) -> Subject:
    reading = await _read(chat, request)
    if await _goes_back(chat, request, reading, request_id):
        reading = await _read(chat, request)
    new = request.new_messages(reading)
    decisions = await chat.decisions(reading.state, request.decisions(reading.state, goes_on=bool(new)))
    if continued := request.continued:
        subject = _continuation(chat, request, reading, continued)
    elif not reading.exists and (history := request.history())[1]:
        await chat.create(history[0], request.body.tools, history[1])
        reading = await _read(chat, request)
    runs = [
        await chat.send(blocks, key=IDS.key(id), context=request.context, client_tools=request.body.tools)
        for id, blocks in new.items()
    ]
    await chat.decide(decisions)
    follower = await chat.follow(reading)
    if continued:
        return _followed(follower, reading, subject, msgspec.to_builtins(continued.parts))
    id = next(iter(new), request.messages[-1].id)
    if runs and runs[0] not in follower.open_prompts:
        # Its key was known, so it is a resend from further back than was read.
        reading = await chat.read(lambda found: bool(_prompt(found, id)))
        follower = await chat.follow(reading)
    if prompt := _prompt(reading, id):
        end = next(
            (each.seq for each in reading.prompts if each.seq > prompt.seq and starts_turn(each)), None
        )
        return _followed(follower, reading, _since(reading, prompt.seq, end))
    if not follower.open_prompts:
        raise _left(id)
    return Subject(follower, awaited=id)


async def _read(chat: Chat, request: Request) -> Reading:
    """Back to the message that is continued or replaced, or else to one that the client has too."""
    ids = {each.id for each in request.messages if each.role == "user"}
    seq = prompt_seq_in(request.continued.id, chat.session) if request.continued else None
    is_marked = request.regenerates or request.body.message_id

    def is_enough(reading: Reading) -> bool:
        if request.continued:
            return reading.events[0].seq <= (seq or 0)
        found = {IDS.id_of(each) for each in reading.prompts}
        # Of a message that comes alone, the key tells whether it is new.
        return request.messages[-1].id in found if is_marked else len(ids) == 1 or bool(ids & found)

    return await chat.read(is_enough)


async def _goes_back(chat: Chat, request: Request, reading: Reading, request_id: str | None) -> bool:
    """Edits or regenerates, if the request asks for that and is no resend."""
    last, named = request.messages[-1], request.body.message_id
    if request.continued or not (request.regenerates or named):
        return False
    if last.role != "user":
        raise bad_request("To regenerate or edit, `messages` must end with the user's message to answer.")
    blocks, tools = request.blocks_of(last), request.body.tools
    new = Replacement(chat, IDS, last.id, blocks, request_id, request.context, tools)
    if not (old := _prompt(reading, last.id if request.regenerates else named)):
        is_known = last.id in map(IDS.id_of, filter(is_prompt, reading.events))
        if not (_prompt(reading, last.id) or await new.came_after(reading.seq)) and is_known:
            raise _left(last.id)
        return False
    if new.is_same_as(old) and await _is_resend(chat, request, reading, old):
        return False
    whole = reading if reading.is_whole else await chat.read(lambda _: False)
    if new.was_sent(whole):
        return False
    if last.id != IDS.id_of(old) and _prompt(reading, last.id):
        raise bad_request(f"`messages` must end with the edit of {quoted(named)}.")
    _check_not_stale(request, new, old, reading, whole)
    await new.send(reading, old)
    return True


def _check_not_stale(
    request: Request, new: Replacement, old: UserMessage, reading: Reading, whole: Reading
) -> None:
    """An old request, or a tab that is behind, must not take back what its user has never seen."""
    if not new.is_same_as(old):
        earlier = (each for each in whole.events if is_prompt(each) and each.seq < old.seq)
        if request.regenerates and any(map(new.is_same_as, earlier)):
            raise _left(new.id)
    # `regenerate()` means the last reply. And `sendMessage()` with no argument looks like such an edit.
    elif old is not reading.prompts[-1] and not (request.regenerates and request.body.message_id):
        raise Rejected(
            409,
            "key_conflict",
            f"The chat has gone on since message {quoted(new.id)}. Load its messages again. "
            "To go back to that one, change its text, or call `regenerate` with its `messageId`.",
        )


async def _is_resend(chat: Chat, request: Request, reading: Reading, old: UserMessage) -> bool:
    """For a marked request whose message is in the log as it is."""
    is_replacement, state = bool(IDS.tag_of(old)), reading.state
    if not request.regenerates:
        return is_replacement or old is reading.prompts[-1]
    if (seq := prompt_seq_in(request.body.message_id or "", chat.session)) is not None:
        return all(each.seq != seq for each in reading.prompts)
    # Two such requests are alike to the byte. One that comes while the first is being answered joins it.
    is_running = is_replacement and state.run == old.run and not state.wait
    return is_running and state.run not in (await chat.open_prompts(reading)).cancelled


def _continuation(chat: Chat, request: Request, reading: Reading, message: UIMessage) -> list[Event]:
    """Its events. They go on past later prompts, unless the client has an answer to these of its own."""
    seq = prompt_seq_in(message.id, chat.session)
    if seq is None:
        raise bad_request("`messages` must end with one of the user's, or with one that this chat has sent.")
    if all(each.seq != seq for each in reading.prompts):
        raise _left(message.id)
    held = {each.id for each in request.messages}
    answered = (each.seq for each in reading.prompts if answer_id(chat.session, each.seq) in held)
    return _since(reading, seq, next((each for each in answered if each > seq), None))


def _followed(
    follower: Follower, reading: Reading, logged: list[Event], held: Sequence[JsonObject] = ()
) -> Subject:
    if logged[-1] is not reading.standing[-1]:
        follower.open_prompts = set()  # The message is an earlier one, and complete.
    return Subject(follower, logged, held)


def _prompt(reading: Reading, id: str | None) -> UserMessage | None:
    return next((each for each in reading.prompts if IDS.id_of(each) == id), None)


def _since(reading: Reading, seq: int, end: int | None = None) -> list[Event]:
    return [each for each in reading.standing if seq <= each.seq < (end or reading.seq + 1)]


def _left(id: str) -> Rejected:
    message = (
        f"Message {quoted(id)} is no longer in the chat, after an edit or a rewind. Load its messages again."
    )
    return Rejected(409, "key_conflict", message)
