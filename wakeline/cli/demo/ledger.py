"""The demo's bank: a file outside Redis. It does not deduplicate, so a second payment would show."""

import os
from pathlib import Path

import msgspec


class Payment(msgspec.Struct, frozen=True):
    """`pid` is the process that paid."""

    key: str
    session: str
    order: int
    dollars: int
    pid: int


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger.jsonl"
        self._path.touch()

    def pay(self, key: str, session: str, order: int, dollars: int) -> None:
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode(Payment(key, session, order, dollars, os.getpid())) + b"\n")

    def payments(self, session: str) -> list[Payment]:
        whole_lines = self._path.read_bytes().split(b"\n")[:-1]
        everyone = [msgspec.json.decode(line, type=Payment) for line in whole_lines]
        return [payment for payment in everyone if payment.session == session]
