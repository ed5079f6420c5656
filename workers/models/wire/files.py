"""Decides how a protocol gets each file: in a form of its own, as text, or as a note that it is left out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

from wakeline.kernel.history.repairs import Refusal, images_in
from wakeline.kernel.types import files
from wakeline.kernel.types.messages import Block, File, Image, Message, Text, ToolResult
from wakeline.workers.models.base import ModelFailure

HasForm: TypeAlias = Callable[[File], bool]


def with_files_fitted(messages: Sequence[Message], has_form: HasForm, accepted: str) -> Sequence[Message]:
    """Raises ModelFailure for a file with no form in a prompt that has no answer yet.

    Only the kernel knows whose prompt that is. It fails that run, and leaves the file out for later ones.
    """
    places = {at for at, each in images_in(messages) if type(each) is File or each.media_type == files.PDF}
    if not places:
        return messages
    replies = (at for at, each in enumerate(messages) if each.role == "assistant" and not each.incomplete)
    answered = max(replies, default=-1)

    def fitted(block: Block, at: int) -> Block:
        if type(block) is ToolResult:
            return block.replace(content=tuple(fitted(each, at) for each in block.content))
        if type(block) is Image and block.media_type == files.PDF:
            block = File(block.data, files.PDF, url=block.url)
        if type(block) is not File:
            return block
        if messages[at].role == "assistant":
            return Text(f"(a {files.label(block)})")
        if sent := _form_of(block, has_form):
            return sent
        if messages[at].role == "user" and at > answered:
            reason = (
                f"The model cannot take the {files.label(block)}. Its protocol takes {accepted}. "
                "Convert the file, or use another model."
            )
            raise ModelFailure("provider_permanent", reason, refusal=Refusal(("new_images",)))
        return Text(f"[The {files.label(block)} is left out: this model cannot take it.]")

    return [
        each.replace(blocks=tuple(fitted(block, at) for block in each.blocks)) if at in places else each
        for at, each in enumerate(messages)
    ]


def _form_of(file: File, has_form: HasForm) -> Block | None:
    with suppress(ValueError):
        if file.url and (inline := files.media_at(file.url)).data:
            file = file.replace(data=inline.data, url=None)
    if (kind := files.bare(file.media_type)) in files.IMAGE_TYPES:
        return Image(file.data, kind, file.url)
    text = files.text_in(file)
    plain = file.replace(media_type=kind, name=file.name[: files.MAX_LABEL])
    if text is None:
        return None if (file.data and files.is_text(kind)) or not has_form(plain) else plain
    if text.strip() and has_form(plain := plain.replace(data=text.encode())):
        return plain
    return Text(f"[The {files.label(file)} starts here.]\n{text}\n[The file ends here.]")


def filename(file: File) -> str:
    """OpenAI needs a name with inline data, and reads the type from its extension."""
    extension = files.DOCUMENT_EXTENSIONS[file.media_type]
    return file.name if file.name.lower().endswith(extension) else (file.name or "file") + extension
