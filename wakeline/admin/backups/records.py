"""The record types of an export, apart from the parts of sessions."""

from datetime import datetime
from typing import TypeAlias

import msgspec

from wakeline.store.backups.parts import Line, Part, Summary


class Header(Line, frozen=True, tag="export"):
    """`total` is how many sessions the namespace had, for a progress bar."""

    format: int
    id: str
    namespace: str
    at: datetime
    total: int


class Published(Line, frozen=True, tag="definition"):
    """A version of an agent, ahead of the first session that names it. `at` is its first deploy."""

    version: str
    at: int
    definition: msgspec.Raw


class LeftOut(Line, frozen=True, tag="left_out"):
    """A placeholder for a session that could not be read."""

    session: str
    message: str


class End(Line, frozen=True, tag="end"):
    sessions: int


Record: TypeAlias = Header | Published | Summary | Part | LeftOut | End
