"""Keeps a result that is past its limit in the archive, and makes the tool that reads it."""

import asyncio
from typing import Any

from wakeline.kernel.requests.call_config import READ_RESULT
from wakeline.kernel.run.long_results import part_of, shortened
from wakeline.kernel.types.errors import NotFound, StorageError, ToolError
from wakeline.kernel.types.messages import Content, StoredFile
from wakeline.store.archive import files, location
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.leases import Lease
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
        if bucket := await location.bucket_of(store):
            shown, kept = shortened(content, services.limits)
            by_name = {file.name: data for file, data in kept.items()}
            if not kept or await files.put(store, bucket, lease, by_name):
                return shown, tuple(kept)
    except ArchiveAway as fault:
        log.warning("A long result is cut, and the rest is not kept. %s", fault)
    return None


def reading_tool(services: Services, keys: SessionKeys) -> Tool[..., Any]:
    """The model is shown the kernel's `READ_RESULT`, which has these parameters.

    A file is read whole, so that its hash can be checked. The last one is at hand while the tool is.
    """
    last: dict[str, bytes] = {}
    one_at_a_time = asyncio.Lock()

    async def text_named(name: str) -> bytes:
        try:
            whole = await files.read(services.store, keys, name)
            whole.decode()
        except NotFound:
            raise ToolError("No result has this name. Take it from the note in the result.") from None
        except UnicodeDecodeError:
            raise ToolError("That file is not text in UTF-8, so it cannot be read this way.") from None
        except (ArchiveAway, StorageError) as error:
            log.warning("A long result cannot be read. %s", error)
            raise ToolError("The result cannot be read now, since its storage has failed.") from None
        return whole

    @tool(name=READ_RESULT.name, effect="read")
    async def read(name: str, offset: int = 0, length: int = _PART_BYTES) -> str:
        async with one_at_a_time:
            if name not in last:
                last.clear()
                last[name] = await text_named(name)
            if not 0 <= offset < len(last[name]) or length < 1:
                raise ToolError(f"Give an offset from 0 to {len(last[name]) - 1}, and a length from 1.")
            return part_of(last[name], offset, length, services.limits.max_tool_result_bytes)

    return read
