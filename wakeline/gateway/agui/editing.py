"""Acts on a request's marker, unless that has been done already."""

from wakeline.gateway.agui.markers import Marker
from wakeline.gateway.agui.request import Request
from wakeline.gateway.agui.thread import IDS, user_message
from wakeline.gateway.chat.going_back import Replacement
from wakeline.gateway.chat.intake import Chat
from wakeline.gateway.chat.message_ids import prompt_seq_in
from wakeline.gateway.chat.reading import is_prompt
from wakeline.gateway.errors import bad_request
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.messages import JsonObject


async def go_back(chat: Chat, request: Request, marker: Marker) -> list[JsonObject]:
    """Returns the message that takes the old one's place, if this request has sent it."""
    reading, named = await chat.read(lambda _: False), marker.edit or marker.regenerate
    ever = list(filter(is_prompt, reading.events))
    seq = prompt_seq_in(marker.regenerate, chat.session)
    meant = {each.seq for each in ever if IDS.id_of(each) == named or each.seq == seq}
    old = next((each for each in reading.prompts if each.seq in meant), None)
    if marker.edit:
        id, blocks = request.edited(named)
    elif old:
        id, blocks = IDS.id_of(old), old.blocks
    elif meant:
        return []
    else:
        raise _unknown("prompt or reply", named)
    message = user_message(id, blocks)
    request_id = f"{request.input.run_id} {marker} {message}"
    new = Replacement(chat, IDS, id, blocks, request_id, request.context(), request.client_tools())
    if new.was_sent(reading):
        return []
    if old is None:
        if (id == named and await new.came_after(reading.seq)) or meant:
            return []
        raise _unknown("message of the user's", named)
    if id != IDS.id_of(old) and id in map(IDS.id_of, ever):
        raise bad_request(f"`messages` lack the edit of {quoted(named)}. Give it that id, or a new one.")
    if marker.edit and IDS.tag_of(old) and new.is_same_as(old):
        return []
    await new.send(reading, old)
    return [message]


def _unknown(what: str, id: str) -> NotFound:
    return NotFound(f"The thread has had no {what} {quoted(id)}. Check `forwardedProps`.")
