"""The calls to an object store or a folder. It is the only code that knows obstore.

They are its plain calls, in threads. Its async ones can abort a process that is exiting.
"""

import asyncio
import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from obstore.store import ObjectStore, RetryConfig

T = TypeVar("T")

_RETRIES: "RetryConfig" = {"max_retries": 3, "retry_timeout": timedelta(seconds=5)}
_THREADS, _DISK_THREADS = 64, 16


class Misconfigured(Exception):
    """The message is safe to show."""


class Objects:
    """It has threads of its own, so that a store that hangs holds up nothing else."""

    def __init__(self, client: "ObjectStore", threads: int = _THREADS) -> None:
        self._client, self._threads = client, ThreadPoolExecutor(threads, "wakeline-archive")

    async def get(self, path: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return await self._in_thread(lambda: bytes(self._client.get(path).bytes()))
        return None

    async def has(self, path: str) -> bool:
        return await self.get(path) is not None

    async def put(self, objects: Mapping[str, bytes]) -> None:
        await asyncio.gather(*(self._in_thread(partial(self._put, *each)) for each in objects.items()))

    async def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            await self._in_thread(partial(self._client.delete, path))

    async def pages(self, folder: str) -> AsyncIterator[list[str]]:
        stream = self._client.list(folder, chunk_size=1000)
        while page := await self._in_thread(lambda: next(stream, None)):
            yield [each["path"] for each in page]

    async def folders(self, folder: str) -> list[str]:
        return [*(await self._in_thread(lambda: self._client.list_with_delimiter(folder)))["common_prefixes"]]

    def _put(self, path: str, data: bytes) -> None:
        # The parts of an abandoned multipart upload would outlast a delete.
        self._client.put(path, data, use_multipart=False)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # It is no Exception, and cannot be imported.
                raise Misconfigured("its variables hold something that no request can carry.") from None
            raise


class Folder(Objects):
    def __init__(self, root: Path) -> None:
        from obstore.store import LocalStore

        if not root.exists():
            raise Misconfigured("its folder is not there. Check the URL and any mount.")
        super().__init__(LocalStore(root, automatic_cleanup=True), _DISK_THREADS)
        self._root = root

    async def has(self, path: str) -> bool:
        return await self._in_thread(Path(f"{self._root}/{path}").exists)

    async def delete_folder(self, folder: str) -> None:
        """A put that was killed leaves a part of its file, under a name that obstore does not list."""
        with contextlib.suppress(FileNotFoundError):
            await self._in_thread(partial(shutil.rmtree, f"{self._root}/{folder}"))

    def _put(self, path: str, data: bytes) -> None:
        """obstore leaves the file in the page cache, where a power cut would lose it."""
        super()._put(path, data)
        for each in (Path(path), *Path(path).parents):
            descriptor = os.open(self._root / each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def root_of(url: str) -> Path | None:
    """None unless it is a folder's URL."""
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


def objects_at(url: str) -> Objects:
    from obstore.store import from_url

    if root := root_of(url):
        return Folder(root)
    for name, value in os.environ.items() if url.startswith("s3:") else ():
        if name.startswith("AWS_") and value != value.strip():
            raise Misconfigured(f"{name} starts or ends with a space or a line break. Remove that.")
        if name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL") and not re.match("https?://", value, re.I):
            raise Misconfigured(f"{name} must start with https:// or http://.")
    return Objects(from_url(url, retry_config=_RETRIES))


def cause_of(error: Exception) -> tuple[str, bool]:
    """What went wrong, and whether a URL or a right is at fault.

    A store's own message may quote the request, with its keys and tokens. So only its code is kept.
    """
    text = str(error)
    if isinstance(error, Misconfigured):
        return text, True
    if status := re.search(r"status code: ((\d{3})[\w -]*)", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        is_refused = status[2] < "500" and status[2] not in ("408", "429")
        advice = " Check the URL, the credentials and their rights." if is_refused else ""
        return f"it answers {status[1].strip()}{f' ({code[1]})' if code else ''}.{advice}", is_refused
    if "builder error" in text:
        return "its endpoint is no valid URL, or is plain HTTP, which needs AWS_ALLOW_HTTP=true.", True
    if "HTTP error" in text or "timed out" in text:
        is_login = "token" in text.partition("\n")[0].lower()
        return (
            "no credentials are set, and the machine gives none." if is_login else "it cannot be reached.",
            False,
        )
    first_line = re.sub(r"\?\S*|(?<=://)[^/\s]*@", "", text.partition("\n")[0])
    # A disk that is full, or a process that is out of files, may recover.
    return f"{first_line[:300].rstrip('.')}.", not re.search(r"(os error|Errno) (5|12|23|24|28)\b", text)
