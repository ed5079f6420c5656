"""The tests' mock provider, for a process of its own.

It either answers a workload at once, or streams at a steady pace, with the time as each token's text.
"""

import asyncio
import json
import random
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ops.benchmarks import BenchmarkError
from ops.benchmarks.servers.process import spawned, wait_until
from ops.benchmarks.workload import Workload
from tests.support.mock_provider import Answer, Call, Gate, MockProvider, Seen
from tests.support.mock_provider.seen import parts_of, words_of
from wakeline import Agent, OpenAIModel
from wakeline.workers.models.base import Model

_READY = "Ready at "
_ROOT = Path(__file__).parents[2]


@contextmanager
def answering(workload: Workload) -> Iterator[str]:
    """Serves the workload's model on a thread of this process, and yields the URL."""

    def answer(seen: Seen) -> Call | str:
        is_call, text = workload.model(seen.messages, _said)
        return Call("work", {"text": text}) if is_call else text

    with MockProvider(answer) as provider:
        provider.requests = deque(maxlen=0)  # Each holds a whole history.
        yield provider.url


def model_at(url: str, protocol: str) -> Model:
    provider = MockProvider()
    provider.url = url
    return provider.model(protocol)


def _said(message: dict[str, Any]) -> str:
    if calls := message.get("tool_calls"):
        return json.loads(calls[0]["function"]["arguments"])["text"]
    [part] = parts_of(message["content"])
    if part["type"] == "tool_use":
        return part["input"]["text"]
    return words_of(part["content"]) if part["type"] == "tool_result" else part["text"]


@contextmanager
def agent_on_provider(folder: Path) -> Iterator[Agent]:
    (folder := folder / "provider").mkdir()
    code = f"import sys; sys.path.insert(0, {str(_ROOT)!r}); import {__name__} as it; it.serve()"
    with spawned([sys.executable, "-c", code], folder) as process:
        wait_until(lambda log: _READY in log and log.endswith("\n"), process, folder)
        url = (folder / "server.log").read_text().partition(_READY)[2].strip()
        # A second attempt would hide a stream that broke.
        yield Agent("talk", model=OpenAIModel("mock", base_url=url, api_key=MockProvider.key), max_attempts=1)


def prompt(streams: int, tokens: int, rate: int) -> str:
    """No token is sent until this prompt has opened that many streams. Then each gets `rate` a second."""
    return f"{streams} {tokens} {rate}"


def sent_times(text: str) -> list[float]:
    """When each token left the provider, by `time.monotonic`, which the processes of a machine share."""
    return [float(token) for token in text.split()]


def check_tokens(text: str, tokens: int) -> None:
    times = sent_times(text)
    if len(times) != tokens or times != sorted(set(times)):
        raise BenchmarkError(f"An answer does not have its {tokens} tokens once each and in order.")


class _Until(Gate):
    def __init__(self, at: float) -> None:
        self._at = at

    async def hold(self) -> None:
        await asyncio.sleep(self._at - time.monotonic())


def _pieces(all_open: Gate, streams: int, tokens: int, rate: int) -> Iterator[str | Gate]:
    if all_open.arrivals + 1 == streams:
        all_open.open()
    yield all_open
    # Real streams are not in step, which would let their tokens share reads and writes.
    first = time.monotonic() + random.random() / rate
    for number in range(tokens):
        yield _Until(first + number / rate)
        yield f"{time.monotonic():.6f} "


def serve() -> None:
    gates: defaultdict[str, Gate] = defaultdict(Gate)

    def answer(seen: Seen) -> Answer:
        asked = seen.body["messages"][-1]["content"]
        return Answer(_pieces(gates[asked], *map(int, asked.split())))

    with MockProvider(answer) as provider:
        print(f"{_READY}{provider.url}/v1", flush=True)
        threading.Event().wait()
