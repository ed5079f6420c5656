"""What the parts of the benchmark share as commands."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from ops.benchmarks import BenchmarkError
from ops.benchmarks.settings import use_default_settings
from ops.benchmarks.stopping import unwind_on_signals
from wakeline import SetupError


def run(main: Callable[[], None]) -> None:
    unwind_on_signals()
    use_default_settings()
    try:
        main()
    except (BenchmarkError, SetupError) as error:
        sys.exit(str(error))


def parser(name: str, about: str | None, *, has_folder: bool = True) -> argparse.ArgumentParser:
    """`about` is the part's method, which `--help` shows as it is written."""
    flags = argparse.ArgumentParser(
        prog=f"python -m ops.benchmarks.{name}".rstrip("."),
        description=about,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if has_folder:
        flags.add_argument("--folder", type=Path, help="where the servers' temporary folders go, on a disk")
    return flags


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
