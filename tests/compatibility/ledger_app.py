"""The shop as an app for `wakeline worker`, released or current. Its write tools append to a ledger file."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.compatibility import shop

_VARIABLE = "LEDGER_FOLDER"


class Entry(NamedTuple):
    """One run of a write tool. `word` is `paid` or `refunded`, and `pid` is the worker's."""

    session: str
    word: str
    pid: int


class Ledger:
    def __init__(self, folder):
        self._folder, self._file = folder, folder / "ledger.jsonl"
        self._file.touch()
        self.env = {_VARIABLE: str(folder)}

    def entries(self):
        return [Entry(*json.loads(line)) for line in self._file.read_text().split("\n")[:-1]]

    def hold(self, session):
        """Until `release`, this session's tools write their entry and then do not return."""
        self._gate(session).touch()

    def release(self, session):
        self._gate(session).unlink()

    def book(self, session, word):
        with self._file.open("a") as file:
            file.write(json.dumps(Entry(session, word, os.getpid())) + "\n")
        while self._gate(session).exists():
            time.sleep(0.01)
        return word

    def _gate(self, session):
        return self._folder / f"hold-{quote(session, safe='')}"


def deps():
    return Ledger(Path(os.environ[_VARIABLE])).book


agents = shop.agents()
runs = shop.Runs()
