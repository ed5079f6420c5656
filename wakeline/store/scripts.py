"""Loads the Lua scripts. A first line of `-- uses: a b` prepends those files, by default from `lib/`."""

import hashlib
from importlib.resources import files


class Script:
    def __init__(self, name: str) -> None:
        text = _read(name)
        first_line = text.partition("\n")[0]
        used = first_line.removeprefix("-- uses:").split() if first_line.startswith("-- uses:") else []
        self.source = "".join([*map(_read, used), text]).encode()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


def _read(name: str) -> str:
    folder, _, stem = name.rpartition("/")
    return (files("wakeline.store") / "lua" / (folder or "lib") / f"{stem}.lua").read_text("utf-8")
