"""Keeps a result that is past its limit in the archive, and makes the tool that reads it."""

from typing import Any

from wakeline.kernel.requests.call_config import READ_RESULT
from wakeline.kernel.run.long_results import part_of, shortened
from wakeline.kernel.types.errors import NotFound, StorageError, ToolError
from wakeline.kernel.types.messages import Content, StoredFile
from wakeline.store.archive import files, location
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.scheduling.leases import Lease
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.tools.decorator import Tool, tool

_PART_BYTES = 20_000


async def keep(
    services: Services, lease: Lease, content: tuple[Content, ...]
) -> tuple[tuple[Content, ...], tuple[StoredFile, ...]] | None:
    """What the model is shown, and the files with the rest. None if they cannot be kept."""
    store = services.store
    try:
        if store.bucket and (bucket := await location.bucket_of(store)):
            shown, kept = shortened(content, services.limits)
            by_name = {file.name: data for file, data in kept.items()}
            if not kept or await files.put(store, bucket, lease, by_name):
                return shown, tuple(kept)
    except ArchiveAway as fault:
        log.warning("A long result is cut, and the rest is not kept. %s", fault)
    return None


def reading_tool(services: Services) -> Tool[..., Any]:
    """The model is shown the kernel's `READ_RESULT`, which has these parameters."""
    store, limit_bytes = services.store, services.limits.max_tool_result_bytes

    @tool(name=READ_RESULT.name, effect="read")
    async def read(ctx: ToolContext, name: str, offset: int = 0, length: int = _PART_BYTES) -> str:
        try:
            whole = await files.read(store, store.keys.of(ctx.session), name)
        except NotFound:
            raise ToolError("No result has this name. Take it from the note in the result.") from None
        except (ArchiveAway, StorageError) as error:
            log.warning("A long result cannot be read. %s", error)
            raise ToolError("The result cannot be read now, since its storage has failed.") from None
        if not 0 <= offset < len(whole) or length < 1:
            raise ToolError(f"Give an offset from 0 to {len(whole) - 1}, and a length from 1.")
        return part_of(whole, offset, length, limit_bytes)

    return read
