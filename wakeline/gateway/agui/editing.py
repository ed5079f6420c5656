"""Acts on a request's marker, unless that has been done already."""

from wakeline.gateway.agui.markers import Marker
from wakeline.gateway.agui.request import Request
from wakeline.gateway.agui.thread import IDS, user_message
from wakeline.gateway.chat import going_back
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
    if not meant:
        what = "message of the user's" if marker.edit else "prompt or reply"
        raise NotFound(f"The thread has had no {what} {quoted(named)}. Check `forwardedProps`.")
    old = next((each for each in reading.prompts if each.seq in meant), None)
    if old is None:
        return []
    id, blocks = request.edited(named) if marker.edit else (IDS.id_of(old), old.blocks)
    known, message = set(map(IDS.id_of, ever)), user_message(id, blocks)
    if id != IDS.id_of(old) and id in known:
        raise bad_request(f"`messages` lack the edit of {quoted(named)}. Give it that id, or a new one.")
    request_id = f"{request.input.run_id} {marker} {message}"
    is_edited = marker.edit and IDS.tag_of(old) and message == user_message(IDS.id_of(old), old.blocks)
    if is_edited or any(going_back.is_tag_for(request_id, IDS.tag_of(each)) for each in ever):
        return []
    key = IDS.key(id, going_back.tag_for(request_id) if id == IDS.id_of(old) else "")
    await going_back.replace_prompt(
        chat, reading, old, blocks, key, request.context(), request.client_tools()
    )
    return [message]
