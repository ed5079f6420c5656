"""Print a PATH that has a Redis server on it, installing one under .tools/ if need be.

Exits 1, after printing the PATH as it was, if no server can be had.
With --all, it also provides each server and program that the tests use, and exits 1 if one is missing.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from wakeline.dev.private_server import usable_server
from wakeline.kernel.types.errors import SetupError

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
# For each kind: its conda-forge package, and how its `--version` starts.
KINDS = {
    "redis-7.0": ("redis-server=7.0", r"Redis server v=7\.0\."),
    "redis-8": ("redis-server=8", r"Redis server v=8\."),
    "valkey": ("valkey-server>=8", r"Valkey server "),
}

# For each other program: its conda-forge package. SeaweedFS has the version of its image in compose.yaml.
# Its release 4.18 works too, but holds writes up for 15 s after a start.
PROGRAMS = {
    "nginx": "nginx",
    "docker-compose": "docker-compose",
    "helm": "kubernetes-helm",
    "weed": "seaweedfs=4.09",
}


def install(package: str, prefix: Path, is_usable: Callable[[], bool]) -> bool:
    """Install a conda-forge package under `prefix`, unless it is usable already. False if that fails."""
    installers = filter(None, map(shutil.which, ("micromamba", "mamba", "conda")))
    options = ["--yes", "--quiet", "--prefix", str(prefix), "--override-channels", "--channel", "conda-forge"]
    while not is_usable():
        installer = next(installers, None)
        if installer is None:
            return False
        print(f"Installing conda-forge's {package} into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
        subprocess.run([installer, "create", *options, package], stdout=sys.stderr, check=False)
    return True


def find(kind: str) -> Path | None:
    """A server of this kind, under .tools/ or on PATH. Its name proves nothing: Valkey has a redis-server."""
    if kind in PROGRAMS:
        found = shutil.which(kind, path=TOOLS / kind / "bin") or shutil.which(kind)
        return Path(found).absolute() if found else None
    for folder in (TOOLS / kind / "bin", *os.get_exec_path()):
        for name in ("valkey-server", "redis-server"):
            if binary := shutil.which(name, path=folder):
                said = subprocess.run([binary, "--version"], capture_output=True, text=True, check=False)
                if re.match(KINDS[kind][1], said.stdout):
                    return Path(binary).absolute()
    return None


def provide_all() -> bool:
    packages = {kind: package for kind, (package, _) in KINDS.items()} | PROGRAMS
    missing = [
        kind for kind, each in packages.items() if not install(each, TOOLS / kind, partial(_has, kind))
    ]
    if missing:
        names = ", ".join(missing)
        print(f"Not found, and not installed by micromamba, mamba or conda: {names}.", file=sys.stderr)
    return not missing


def _has(kind: str) -> bool:
    return find(kind) is not None


def provide_redis() -> Path:
    """A usable server, which is then on this process's PATH. Raises SetupError if none can be had."""
    try:
        return usable_server()
    except SetupError:
        prefix = TOOLS / "redis-8"
        os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        if not install(KINDS["redis-8"][0], prefix, _has_redis):
            raise
        return usable_server()


def _has_redis() -> bool:
    try:
        usable_server()
    except SetupError:
        return False
    return True


def main() -> int:
    path = os.environ.get("PATH", os.defpath)
    has_all = "--all" not in sys.argv[1:] or provide_all()
    try:
        provide_redis()
    except SetupError as problem:
        print(path)
        print(f"Without a real server, fakeredis is used. {problem}", file=sys.stderr)
        return 1
    print(os.environ.get("PATH", path))
    return 0 if has_all else 1


if __name__ == "__main__":
    sys.exit(main())
