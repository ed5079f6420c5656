"""Runs a folder's page.mjs, which takes commands and gives news as lines of JSON."""

import json
import subprocess
import threading

from tests.support.servers import need_installed, need_program
from tests.support.waiting import WAIT_SECONDS


class Node:
    """One process for all pages."""

    def __init__(self, folder, package):
        node = need_program("node")
        need_installed(folder / "node_modules" / package)
        self.news = {}
        self._process = subprocess.Popen(
            [node, folder / "page.mjs"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **command):
        self._process.stdin.write(json.dumps(command).encode() + b"\n")
        self._process.stdin.flush()

    def close(self):
        self._process.stdin.close()
        self._process.wait(WAIT_SECONDS)

    def _read(self):
        with self._process.stdout as lines:
            for news in map(json.loads, lines):
                self.news[news["page"]].put(news)
