"""The files that `export` writes and `import` reads. `-` is stdout or stdin."""

import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from wakeline.kernel.types.errors import SetupError

STANDARD = "-"


def checked(name: str) -> str:
    """A mistyped option, or a URL in the wrong place, is not taken for a file's name."""
    if not name or "://" in name or (name.startswith("-") and name != STANDARD):
        raise SetupError(f"{name!r} does not look like a file's name. Give one, or - for a pipe.")
    return name


def is_stream(name: str) -> bool:
    """Whether the target cannot be read back: stdout, a pipe or a device."""
    path = Path(name)
    return name == STANDARD or path.is_fifo() or path.is_char_device()


@contextlib.contextmanager
def writing(name: str) -> Iterator[IO[bytes]]:
    """A file is renamed into place once it is complete and synced. Only its owner may read it."""
    if name == STANDARD and sys.stdout.isatty():
        raise SetupError("An export is not for a terminal. Give a file's name, or pipe it on.")
    with _explained(f"The export to {'stdout' if name == STANDARD else name} failed"):
        if name == STANDARD:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with Path(name).open("wb") if is_stream(name) else _whole_or_not_at_all(Path(name)) as file:
                yield file


@contextlib.contextmanager
def reading(name: str) -> Iterator[IO[bytes]]:
    if name == STANDARD and sys.stdin.isatty():
        raise SetupError("Nothing is piped in. Give the name of a file that `wakeline export` wrote.")
    with (
        _explained(f"{'Stdin' if name == STANDARD else name} cannot be read"),
        contextlib.nullcontext(sys.stdin.buffer) if name == STANDARD else Path(name).open("rb") as file,
    ):
        yield file


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Raises KeyboardInterrupt on a signal, even in a blocked pipe, which asyncio's handler cannot do."""

    def unwind(*_: object) -> None:
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, unwind) for each in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[IO[bytes]]:
    _check_free(path)
    descriptor, partial = tempfile.mkstemp(".partial", f".{path.name[:50]}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        _check_free(path)
        Path(partial).rename(path)
    finally:
        Path(partial).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise SetupError(f"{path} exists, and may be the only copy of its sessions. Give another name.")


@contextlib.contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SetupError(f"{failure}: {error.strerror or error}. Put that right, and run it again.") from None
