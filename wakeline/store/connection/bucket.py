"""One namespace's folder in an object store. It is the only code that knows the store's library.

A failure that may pass is `ArchiveAway`. After one, calls fail at once until the store answers again, so that
nothing queues up behind a store that hangs.
"""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

from wakeline.kernel.types.errors import SetupError, Unavailable

if TYPE_CHECKING:
    from obstore.store import ObjectStore, RetryConfig

T = TypeVar("T")

MARKER = "namespace.json"
NO_EXTRA = "The archive needs its extra. Install it with `pip install 'wakeline[archive]'`."
_TIMEOUT_SECONDS = 10
_SLOWEST_BYTES_PER_SECOND = 1 << 20
_PROBE_WAIT_SECONDS = 1
_AT_ONCE = 16
_RETRIES: "RetryConfig" = {"max_retries": 3, "retry_timeout": timedelta(seconds=5)}
# Threads of its own, so that a disk that hangs holds up nothing else.
_disk_threads = ThreadPoolExecutor(_AT_ONCE, "wakeline-archive")


class ArchiveAway(Unavailable):
    """The object store cannot be used now. `is_refused`: it answered, so a URL or a right is wrong."""

    def __init__(self, message: str, is_refused: bool = False) -> None:
        super().__init__(message)
        self.is_refused = is_refused


def has_extra() -> bool:
    return all(map(find_spec, ("obstore", "zstandard")))


def checked_url(url: object) -> str:
    """The URL is stored and shown, so it may hold no secret, and a wrong one is not quoted."""
    try:
        parts = urlsplit(url.strip()) if isinstance(url, str) else None
    except ValueError:
        parts = None
    if not parts or parts.scheme not in ("s3", "gs", "az", "file"):
        raise SetupError("The archive's URL must start with s3://, gs://, az:// or file://.")
    if "@" in parts.netloc or ":" in parts.netloc or parts.query or parts.fragment:
        raise SetupError(
            "The archive's URL takes only a bucket and a path. Keys and the endpoint go in the store's own "
            "variables, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
        )
    if parts.scheme == "file" and (parts.netloc or not re.match("/+[^/]", parts.path)):
        raise SetupError("The archive's folder needs its whole path, as in file:///var/lib/wakeline.")
    if parts.scheme != "file" and not parts.netloc:
        raise SetupError(f"The archive's URL needs a bucket, as in {parts.scheme}://BUCKET/PATH.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"


class Bucket:
    """`folder` is the namespace's, under `url`. Other paths are within it."""

    def __init__(self, url: str, folder: str) -> None:
        self.url, self.folder = url, folder
        self.fault: ArchiveAway | None = None
        self.away_since = 0.0
        self._root = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
        self._client: ObjectStore | None = None
        self._probe: asyncio.Task[None] | None = None
        self._probed_at = 0.0

    async def create(self, marker: bytes) -> None:
        """Only a new namespace makes its folder. Later, a missing one may be a disk that is not mounted."""
        with self._explained():
            if self._root:
                (self._root / self.folder).mkdir(0o700, parents=True, exist_ok=True)
        await self._write({MARKER: marker})

    async def get(self, path: str, size: int = 0) -> bytes | None:
        """None only if the object is missing from a folder that is there."""
        await self.ready()
        if (data := await self._read(path, size)) is None:
            await self.check()
        return data

    async def put(self, objects: Mapping[str, bytes]) -> None:
        """Once this returns, the objects outlast a crash of any machine."""
        await self.ready()
        left = iter(objects.items())
        while batch := dict(islice(left, _AT_ONCE)):
            await self._write(batch)
        await self.check()

    async def paths(self, folder: str = "") -> AsyncIterator[list[str]]:
        """Pages of the objects under a folder, in no set order."""
        await self.ready()
        with self._explained():
            pages = self._opened().list(f"{self.folder}/{folder}", chunk_size=1000)
        while True:
            async with self._calling():
                page = await anext(pages, None)
            if page is None:
                return
            yield [each["path"].removeprefix(f"{self.folder}/") for each in page]

    async def folders(self, folder: str = "") -> list[str]:
        """The paths of the folders right under one."""
        async with self._calling():
            found = await self._opened().list_with_delimiter_async(f"{self.folder}/{folder}")
        return sorted(each.removeprefix(f"{self.folder}/") for each in found["common_prefixes"])

    async def delete(self, paths: Iterable[str]) -> None:
        """One that is gone already is no error."""

        async def delete_one(path: str) -> None:
            async with self._calling():
                with contextlib.suppress(FileNotFoundError):
                    await self._opened().delete_async(f"{self.folder}/{path}")

        await self.ready()
        left = iter(paths)
        while batch := list(islice(left, _AT_ONCE)):
            await asyncio.gather(*map(delete_one, batch))

    async def is_there(self) -> bool:
        if self._root is None:
            return await self._read(MARKER) is not None
        async with self._calling():
            return await _on_disk((self._root / self.folder / MARKER).exists)

    async def check(self) -> None:
        if not await self.is_there():
            advice = "Check the URL, the endpoint and any mount; a folder must be shared by all processes."
            raise self._noted(f"it lacks {self.folder}/{MARKER}. {advice}", is_refused=True)

    async def ready(self) -> None:
        """After a failure, raises it again unless the store has come back."""
        if self.fault is None:
            return
        if self._probe is None or self._probe.done():
            self._probe, self._probed_at = asyncio.create_task(self._look_again()), time.monotonic()
        if (seconds := self._probed_at + _PROBE_WAIT_SECONDS - time.monotonic()) > 0:
            await asyncio.wait([self._probe], timeout=seconds)
        if self.fault:
            raise ArchiveAway(str(self.fault), self.fault.is_refused)

    def close(self) -> None:
        if self._probe:
            self._probe.cancel()

    async def _look_again(self) -> None:
        with contextlib.suppress(ArchiveAway):
            await self.check()
            self.fault = None

    async def _read(self, path: str, size: int = 0) -> bytes | None:
        async with self._calling(size):
            with contextlib.suppress(FileNotFoundError):
                found = await self._opened().get_async(f"{self.folder}/{path}")
                return bytes(await found.bytes_async())
        return None

    async def _write(self, objects: Mapping[str, bytes]) -> None:
        paths = {f"{self.folder}/{path}": data for path, data in objects.items()}
        async with self._calling(sum(map(len, objects.values()))):
            if self._root:
                await _on_disk(partial(_write_and_sync, self._opened(), self._root, paths))
            else:
                # The parts of an abandoned multipart upload would outlast a delete.
                put = partial(self._opened().put_async, use_multipart=False)
                await asyncio.gather(*starmap(put, paths.items()))

    def _opened(self) -> "ObjectStore":
        if self._client is None:
            if not has_extra():
                raise self._noted(NO_EXTRA, is_refused=True)
            if self._root and not self._root.exists():
                raise self._noted("its folder is not there. Check the URL and any mount.", is_refused=True)
            from obstore.store import LocalStore, from_url

            self._client = (
                LocalStore(self._root, automatic_cleanup=True)
                if self._root
                else from_url(self.url, retry_config=_RETRIES)
            )
        return self._client

    @contextlib.asynccontextmanager
    async def _calling(self, size: int = 0) -> AsyncIterator[None]:
        with self._explained():
            async with asyncio.timeout(_TIMEOUT_SECONDS + size / _SLOWEST_BYTES_PER_SECOND):
                yield

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ArchiveAway:
            raise
        except TimeoutError:
            raise self._noted("it does not answer.") from None
        except Exception as error:
            cause, is_refused = _cause_of(error)
            raise self._noted(cause, is_refused=is_refused or bool(self._root)) from None

    def _noted(self, cause: str, *, is_refused: bool = False) -> ArchiveAway:
        self.away_since = self.away_since if self.fault else time.monotonic()
        self.fault = ArchiveAway(f"The archive at {self.url} cannot be used: {cause}", is_refused)
        return ArchiveAway(str(self.fault), is_refused)


def _cause_of(error: Exception) -> tuple[str, bool]:
    """A store's own message may quote the request, with its keys and tokens. So only its code is kept."""
    text = str(error)
    code, status = re.search(r"<Code>(\w+)</Code>", text), re.search(r"status code: ((\d{3})[\w -]*)", text)
    if status:
        is_refused = int(status[2]) < 500 and status[2] not in ("408", "429")
        advice = " Check the URL, the credentials and their rights." if is_refused else ""
        return f"it answers {status[1].strip()}{f' ({code[1]})' if code else ''}.{advice}", is_refused
    if "builder error" in text:
        return "its endpoint is no valid URL, or is plain HTTP, which needs AWS_ALLOW_HTTP=true.", True
    first_line = re.sub(r"\?\S*|(?<=://)[^/\s]*@", "", text.partition("\n")[0])
    return f"{first_line[:300].rstrip('.')}.", not re.search("error sending request|timed out", text, re.I)


def _on_disk(work: Callable[[], T]) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(_disk_threads, work)


def _write_and_sync(client: "ObjectStore", root: Path, objects: Mapping[str, bytes]) -> None:
    """obstore leaves a folder's files in the page cache, where a power cut would lose them."""
    for path, data in objects.items():
        client.put(path, data, use_multipart=False)
    for each in dict.fromkeys(one for path in map(Path, objects) for one in (path, *path.parents)):
        descriptor = os.open(root / each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
