"""Raises the limit on open files, often 1,024 or 256: each viewer and each model call holds a socket."""

import contextlib
import sys

_WANTED = 65_536


def allow_many_open_files() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
        # macOS may refuse what its hard limit seems to allow.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
