"""The private server's archive: a folder beside its data, which goes wherever the project goes."""

from wakeline.dev.private_server import DEFAULT_FOLDER
from wakeline.store.archive import location
from wakeline.store.connection.bucket import has_extra
from wakeline.store.inspection import reads
from wakeline.workers.common import settings
from wakeline.workers.common.logs import log

FOLDER = DEFAULT_FOLDER / "archive"


def default_url() -> str | None:
    """None without the extra."""
    return FOLDER.absolute().as_uri() if has_extra() else None


async def recorded_url(server: str, namespace: str | None) -> str | None:
    """The namespace's archive. One in a project's folder is first changed to the one in this project's.

    Or else a copy of a project would delete from the archive of the original.
    """
    async with reads.read_only(server, settings.namespace_from(namespace)) as store:
        bucket, own = await location.bucket_of(store), default_url()
        if not (own and bucket and bucket.url.startswith("file:") and bucket.url.endswith(f"/{FOLDER}")):
            return bucket.url if bucket else None
        if not await location.point_to(store, bucket, own):
            log.warning(
                "./%s/ was removed, and is made anew. Sessions that were in it cannot be read.", FOLDER
            )
        return own
