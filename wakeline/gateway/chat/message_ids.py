"""A client's id for a message is kept in the key of its prompt, which is how the log knows it."""

import hashlib
import re
from typing import NamedTuple

from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import UserMessage


class MessageIds(NamedTuple):
    """The key is `PROTOCOL:ID`. An edit or a regeneration may use the id again, as `PROTOCOL#TAG:ID`."""

    protocol: str

    def key(self, id: str, tag: str = "") -> str:
        """It refuses an id that no key can hold."""
        checks.check_name("messages.id", id, checks.MAX_NAME_BYTES - len(f"{self.protocol}:"))
        return f"{self.protocol}#{tag}:{id}" if tag else f"{self.protocol}:{id}"

    def id_of(self, prompt: UserMessage) -> str:
        """Another sender's prompt gets an id that is the same at every gateway."""
        return self.parts_of(prompt.key)[1] or f"user-{stem_of(prompt.session)}-{prompt.seq}"

    def tag_of(self, prompt: UserMessage) -> str:
        return self.parts_of(prompt.key)[0]

    def parts_of(self, key: str | None) -> tuple[str, str]:
        """Its tag and its id. Both are empty if another sender made the key."""
        prefix, _, id = (key or "").partition(":")
        protocol, _, tag = prefix.partition("#")
        return (tag, id) if protocol == self.protocol else ("", "")


def stem_of(session: str) -> str:
    """It is in the ids that the gateway makes, so that those of another session cannot pass for them."""
    return hashlib.sha256(session.encode()).hexdigest()[:8]


def prompt_seq_in(reply_id: str, session: str) -> int | None:
    """The gateway's id for a reply starts with `ROLE-STEM-SEQ`, where the seq is its prompt's."""
    found = re.match(rf"(?:assistant|reasoning)-{stem_of(session)}-(\d{{1,15}})(?:-|$)", reply_id)
    return int(found[1]) if found else None
