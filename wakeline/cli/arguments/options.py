"""Options that commands share. One that is left out is None, and its `WAKELINE_*` variable applies.

def command(*, url: Url = None, namespace: Namespace = None, json: Json = False) -> int | None
"""

from typing import Annotated, Literal, TypeAlias

from cyclopts import Group, Parameter, validators

_SERVER = Group("Server", sort_key=1)

Url: TypeAlias = Annotated[
    str | None,
    Parameter(
        name="--url",
        group=_SERVER,
        help="The URL of a Redis server, Sentinel group or Cluster. Default: WAKELINE_URL, or else the "
        "server of a `wakeline dev` in this folder.",
    ),
]
Namespace: TypeAlias = Annotated[
    str | None,
    Parameter(
        name="--namespace",
        group=_SERVER,
        help="The prefix of all keys. Default: WAKELINE_NAMESPACE, or else wakeline.",
    ),
]
Durability: TypeAlias = Annotated[
    Literal["master", "replicated"] | None,
    Parameter(
        name="--durability",
        group=_SERVER,
        help="Whether a write counts once Redis's master has it, or only once the replicas have it too. "
        "Default: WAKELINE_DURABILITY, or else master.",
    ),
]
Archive: TypeAlias = Annotated[
    str | None,
    Parameter(
        name="--archive",
        group=_SERVER,
        help="An s3://, gs://, az:// or file:// URL for idle sessions and large files. "
        "Default: WAKELINE_ARCHIVE, or else the namespace's.",
    ),
]
Json: TypeAlias = Annotated[
    bool, Parameter(name="--json", show_default=False, help="Print one JSON object a line.")
]
Session: TypeAlias = Annotated[str, Parameter(allow_leading_hyphen=True, help="The session's id.")]
Limit: TypeAlias = Annotated[
    int | None,
    Parameter(
        name="--limit", validator=validators.Number(gte=1), help="Show at most this many. Default: all."
    ),
]
