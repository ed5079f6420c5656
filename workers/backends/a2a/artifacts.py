"""Turns a task's artifacts into blocks, and streams their text while the task is running."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from a2a import types as a2a
from google.protobuf.json_format import MessageToDict

from wakeline.kernel.types.messages import Artifact, Block, Image, JsonObject, Text
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.wire.assembly import PART_OVERHEAD_CHARS, ReplySize, label

MAX_ARTIFACTS = 1000
_BETWEEN_ARTIFACTS = "\n\n"
_ADVICE = "have the remote send large files as URLs"


class Content:
    """The parts of one artifact or message."""

    def __init__(self, size: ReplySize | None = None, name: str = "") -> None:
        self._size = size or ReplySize(_ADVICE)
        self._name = name
        self._pieces: list[str] = []
        self.files: list[Block] = []
        self.chars = 0
        self.is_whole = False

    @property
    def text(self) -> str:
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def add(self, parts: Iterable[a2a.Part]) -> str:
        """Add the parts, and return their text."""
        pieces = []
        for part in parts:
            if kind := part.WhichOneof("content"):
                chars = len(part.text) if kind == "text" else part.ByteSize() + PART_OVERHEAD_CHARS
                self._size.add(chars)
                self.chars += chars
                if kind == "text":
                    pieces.append(part.text)
                else:
                    self.files.append(_file(part, self._name))
        self._pieces += pieces
        return "".join(pieces)


class Output:
    """A task's artifacts. `delivered` is the `fingerprints` at its last question, which replies omit."""

    def __init__(self, emit: Emit, delivered: JsonObject) -> None:
        self._emit, self._delivered = emit, delivered
        self._size = ReplySize(_ADVICE)
        self._artifacts: dict[str, Content] = {}
        self._shown: list[str] = []
        self._growing: Content | None = None

    def replace_all(self, artifacts: Iterable[a2a.Artifact]) -> None:
        self._size, self._artifacts = ReplySize(_ADVICE), {}
        for artifact in artifacts:
            self._content(artifact).add(artifact.parts)
        self._catch_up()

    def update(self, update: a2a.TaskArtifactUpdateEvent) -> None:
        key = _digest(update.artifact.artifact_id)
        if not update.append and (old := self._artifacts.get(key)):
            self._size.add(-old.chars)
            self._artifacts[key] = Content(self._size, update.artifact.name)
        content = self._content(update.artifact)
        piece, content.is_whole = content.add(update.artifact.parts), update.last_chunk
        if content is self._growing:
            self._show(piece)
        if content is not self._growing or content.is_whole:
            self._catch_up()

    def blocks(self, closing: Content) -> list[Block]:
        """The reply's blocks. The last message, `closing`, gives the text only if no artifact has any."""
        new = [self._new(key) for key in self._artifacts]
        text = _BETWEEN_ARTIFACTS.join(words for words, _ in new if words) or closing.text
        if not text.startswith("".join(self._shown)):
            # Only a failed attempt resets what viewers have seen. The retry reads the finished task.
            raise ModelFailure("provider_stream", "the remote rewrote text that it had streamed")
        return [
            *([Text(text)] if text else []),
            *(file for _, files in new for file in files),
            *closing.files,
        ]

    def fingerprints(self) -> JsonObject:
        return {
            key: [len(content.text), _digest(content.text), len(content.files), _digest(content.files)]
            for key, content in self._artifacts.items()
        }

    def _content(self, artifact: a2a.Artifact) -> Content:
        if (key := _digest(artifact.artifact_id)) not in self._artifacts:
            if len(self._artifacts) >= MAX_ARTIFACTS:
                raise ModelFailure("limit", f"the task has over {MAX_ARTIFACTS:,} artifacts")
            self._artifacts[key] = Content(self._size, artifact.name)
        return self._artifacts[key]

    def _new(self, key: str) -> tuple[str, Sequence[Block]]:
        text, files = self._artifacts[key].text, self._artifacts[key].files
        if key not in self._delivered:
            return text, files
        chars, text_digest, count, files_digest = self._delivered[key]
        return (
            text[chars:] if _digest(text[:chars]) == text_digest else text,
            files[count:] if _digest(files[:count]) == files_digest else files,
        )

    def _catch_up(self) -> None:
        """Stream the text up to and including the first artifact that may still grow."""
        texts, growing = [], None
        for key, content in self._artifacts.items():
            if words := self._new(key)[0]:
                texts.append(words)
                if not content.is_whole:
                    growing = content
                    break
        text, shown = _BETWEEN_ARTIFACTS.join(texts), "".join(self._shown)
        self._shown, self._growing = [shown], None
        if text.startswith(shown):
            self._growing = growing
            self._show(text[len(shown) :])

    def _show(self, piece: str) -> None:
        if piece:
            self._shown.append(piece)
            self._emit("text", piece)


def _digest(value: Any) -> str:
    # Protobuf keeps no order among an object's keys.
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]


def _file(part: a2a.Part, artifact_name: str) -> Block:
    name, media_type = label(part.filename or artifact_name), label(part.media_type) or None
    if part.HasField("data"):
        try:
            return Artifact(name, media_type or "application/json", value=MessageToDict(part.data))
        except ValueError as error:
            raise ModelFailure("provider_permanent", f"the remote's data is not JSON: {error}") from None
    if media_type and media_type.startswith("image/") and (part.raw or part.url):
        return Image(part.raw or None, media_type, part.url or None)
    return Artifact(name, media_type, data=part.raw if part.HasField("raw") else None, url=part.url or None)
