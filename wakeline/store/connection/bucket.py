"""One namespace's folder in an object store.

A failure that may pass is `ArchiveAway`. After one, calls fail at once until the store answers again, so that
nothing queues up behind a store that hangs.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from importlib.util import find_spec
from itertools import islice
from urllib.parse import urlsplit

from wakeline.kernel.types.errors import SetupError, Unavailable
from wakeline.store.connection.objects import Folder, Objects, cause_of, objects_at, root_of

MARKER = "namespace.json"
NO_EXTRA = "The archive needs its extra. Install it with `pip install 'wakeline[archive]'`."
_TIMEOUT_SECONDS = 10
_SLOWEST_BYTES_PER_SECOND = 1 << 20
_PROBE_WAIT_SECONDS = 1
_AT_ONCE = 16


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
    """`folder` is the namespace's, under `url`. Other paths are within it.

    After a failure, a caller that `is_patient` waits a moment to learn whether the store is back.
    """

    def __init__(self, url: str, folder: str, *, is_patient: bool = True) -> None:
        self.url, self.folder, self._is_patient = url, folder, is_patient
        self.fault: ArchiveAway | None = None
        self.away_since = 0.0
        self._objects: Objects | None = None
        self._probe: asyncio.Task[None] | None = None
        self._probed_at = 0.0

    async def create(self, marker: bytes) -> None:
        """Only a new namespace makes its folder. Later, a missing one may be a disk that is not mounted."""
        with self._explained():
            if root := root_of(self.url):
                (root / self.folder).mkdir(0o700, parents=True, exist_ok=True)
        await self._write({MARKER: marker})

    async def get(self, path: str, size: int = 0) -> bytes | None:
        """None only if this object is missing or refused, while the folder is there and can be read."""
        await self.ready()
        # The first try may have come just before a disk was mounted again, or a login renewed.
        for _ in range(2):
            try:
                if (data := await self._read(path, size)) is not None:
                    return data
            except ArchiveAway as fault:
                if not fault.is_refused:
                    raise
            await self.check()
        return None

    async def put(self, objects: Mapping[str, bytes]) -> None:
        """Once this returns, the objects outlast a crash of any machine."""
        await self.ready()
        left = iter(objects.items())
        async with self.in_place():
            while batch := dict(islice(left, _AT_ONCE)):
                await self._write(batch)

    async def paths(self, folder: str = "") -> AsyncIterator[list[str]]:
        """Pages of the objects under a folder, in no set order."""
        await self.ready()
        with self._explained():
            pages = self._opened().pages(f"{self.folder}/{folder}")
        while True:
            async with self._calling():
                page = await anext(pages, None)
            if page is None:
                return
            yield [each.removeprefix(f"{self.folder}/") for each in page]

    async def folders(self, folder: str = "") -> list[str]:
        """The paths of the folders right under one."""
        async with self._calling() as objects:
            found = await objects.folders(f"{self.folder}/{folder}")
        return sorted(each.removeprefix(f"{self.folder}/") for each in found)

    async def delete(self, paths: Iterable[str]) -> None:
        """One that is gone already is no error."""
        await self.ready()
        left = iter(paths)
        while batch := list(islice(left, _AT_ONCE)):
            async with self._calling(is_per_object=True) as objects:
                await asyncio.gather(*(objects.delete(f"{self.folder}/{path}") for path in batch))

    async def delete_folder(self, folder: str) -> None:
        async with self._calling() as objects:
            if isinstance(objects, Folder):
                return await objects.delete_folder(f"{self.folder}/{folder}")
        return await self.delete([path async for page in self.paths(folder) for path in page])

    async def is_there(self) -> bool:
        if (root := root_of(self.url)) and not (self._objects or root.exists()):
            return False
        async with self._calling() as objects:
            return await objects.has(f"{self.folder}/{MARKER}")

    async def check(self) -> None:
        if not await self.is_there():
            advice = "Check the URL, the endpoint and any mount; a folder must be shared by all processes."
            raise self._noted(f"it lacks {self.folder}/{MARKER}. {advice}", is_refused=True)

    @contextlib.asynccontextmanager
    async def in_place(self) -> AsyncIterator[None]:
        """Where a disk is not mounted, writes and deletes succeed. It may come or go while they are made."""
        if root_of(self.url):
            await self.check()
        yield
        await self.check()

    async def ready(self) -> None:
        """After a failure, raises it again unless the store has come back."""
        if self.fault is None:
            return
        if self._probe is None or self._probe.done():
            self._probe, self._probed_at = asyncio.create_task(self._look_again()), time.monotonic()
        if self._is_patient and (seconds := self._probed_at + _PROBE_WAIT_SECONDS - time.monotonic()) > 0:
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

    async def _read(self, path: str, size: int) -> bytes | None:
        async with self._calling(size, is_per_object=True) as objects:
            return await objects.get(f"{self.folder}/{path}")

    async def _write(self, batch: Mapping[str, bytes]) -> None:
        async with self._calling(sum(map(len, batch.values()))) as objects:
            await objects.put({f"{self.folder}/{path}": data for path, data in batch.items()})

    def _opened(self) -> Objects:
        if self._objects is None:
            if not has_extra():
                raise self._noted(NO_EXTRA, is_refused=True)
            self._objects = objects_at(self.url)
        return self._objects

    @contextlib.asynccontextmanager
    async def _calling(self, size: int = 0, *, is_per_object: bool = False) -> AsyncIterator[Objects]:
        with self._explained(is_per_object=is_per_object):
            async with asyncio.timeout(_TIMEOUT_SECONDS + size / _SLOWEST_BYTES_PER_SECOND):
                yield self._opened()

    @contextlib.contextmanager
    def _explained(self, *, is_per_object: bool = False) -> Iterator[None]:
        """An object may be refused for its storage class or a legal hold. That must stop no other call."""
        try:
            yield
        except ArchiveAway:
            raise
        except TimeoutError:
            raise self._noted("it does not answer.") from None
        except Exception as error:
            cause, is_refused = cause_of(error)
            fault = self._fault if is_refused and is_per_object else self._noted
            raise fault(cause, is_refused=is_refused) from None

    def _fault(self, cause: str, *, is_refused: bool) -> ArchiveAway:
        return ArchiveAway(f"The archive at {self.url} cannot be used: {cause}", is_refused)

    def _noted(self, cause: str, *, is_refused: bool = False) -> ArchiveAway:
        self.away_since = self.away_since if self.fault else time.monotonic()
        self.fault = self._fault(cause, is_refused=is_refused)
        return self._fault(cause, is_refused=is_refused)
