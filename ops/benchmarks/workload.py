"""Workload W: what each run says, and a model and a tool that answer from that at once. Also the chain."""

import asyncio
import random
import string
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from ops.benchmarks import BenchmarkError

AT_ONCE = 64
TOOL_ROUNDS = 3
PROMPT_BYTES = 200
ARGUMENT_BYTES = 100
RESULT_BYTES = 1024
ANSWER_BYTES = 500
CHAIN_STEPS = 10
CHAIN_TEXT_BYTES = 40

_SEED = 1
_VOCABULARY_WORDS = 10_000
_SHORTEST_WORD, _LONGEST_WORD = 3, 9


class Script(NamedTuple):
    """One run. `arguments` and `results` have an item for each tool round."""

    prompt: str
    arguments: tuple[str, ...]
    results: tuple[str, ...]
    answer: str

    @property
    def steps(self) -> tuple[str, ...]:
        """What the model and the tool say, in order."""
        return (*chain(*zip(self.arguments, self.results, strict=True)), self.answer)


class Turn(NamedTuple):
    """A model's reply: the argument of a tool call, or else the answer."""

    is_call: bool
    text: str


class Workload:
    """Gives every contender the same scripts in the same order.

    The model looks its reply up by the last text that it was shown. So a run reaches its answer only
    if the prompt, every argument and every result arrived intact.
    """

    def __init__(self, rounds: int = TOOL_ROUNDS) -> None:
        self.rounds = rounds
        self._random = draw = random.Random(_SEED)
        self._vocabulary = [
            "".join(draw.choices(string.ascii_lowercase, k=draw.randint(_SHORTEST_WORD, _LONGEST_WORD)))
            for _ in range(_VOCABULARY_WORDS)
        ]
        self._turns: dict[str, Turn] = {}
        self._results: dict[str, str] = {}
        self._scripts: list[Script] = []
        self._calls = 0
        self._lock = threading.Lock()

    def scripts(self, count: int) -> list[Script]:
        """The next scripts. Making them takes time, so do it before the clock starts."""
        scripts = [self._script() for _ in range(count)]
        self._scripts += scripts
        return scripts

    def model(self, last_text: str) -> Turn:
        self._count_call()
        return self._turns[last_text]

    def tool(self, argument: str) -> str:
        self._count_call()
        return self._results[argument]

    def check_steps(self, stored: Iterable[Sequence[str]]) -> None:
        """`stored` has each run's steps, as read back. Every step must have run once and been stored once."""
        wanted, found = Counter(each.steps for each in self._scripts), Counter(map(tuple, stored))
        if found != wanted:
            raise BenchmarkError(
                f"Of {wanted.total()} runs, {(wanted - found).total()} are not stored with their steps, "
                f"and {(found - wanted).total()} stored runs match no script."
            )
        if self._calls != (steps := sum(map(len, wanted))):
            raise BenchmarkError(f"The model and the tool were called {self._calls} times, not {steps}.")

    def _count_call(self) -> None:
        with self._lock:  # A contender may run its steps on threads.
            self._calls += 1

    def _script(self) -> Script:
        script = Script(
            self._words(PROMPT_BYTES),
            tuple(self._words(ARGUMENT_BYTES) for _ in range(self.rounds)),
            tuple(self._words(RESULT_BYTES) for _ in range(self.rounds)),
            self._words(ANSWER_BYTES),
        )
        turns = [*(Turn(True, argument) for argument in script.arguments), Turn(False, script.answer)]
        self._turns.update(zip((script.prompt, *script.results), turns, strict=True))
        self._results.update(zip(script.arguments, script.results, strict=True))
        return script

    def _words(self, size: int) -> str:
        words = self._random.choices(self._vocabulary, k=size // (_SHORTEST_WORD + 1) + 1)
        return " ".join(words)[: size - 1] + "."


class _ChainScript(Script):
    @property
    def steps(self) -> tuple[str, ...]:
        return self.results


class Chain(Workload):
    """A workflow's load: only tool calls, each given the result of the one before."""

    def __init__(self, rounds: int = CHAIN_STEPS) -> None:
        super().__init__(rounds)

    def _script(self) -> Script:
        texts = tuple(self._words(CHAIN_TEXT_BYTES) for _ in range(self.rounds + 1))
        self._results.update(pairwise(texts))
        return _ChainScript(texts[0], texts[:-1], texts[1:], texts[-1])


def check_answer(script: Script, answer: str) -> None:
    if answer != script.answer:
        raise BenchmarkError(f"A run answered {answer[:60]!r}, not {script.answer[:60]!r}.")


async def run_all(
    run: Callable[[str], Awaitable[str]], scripts: Sequence[Script], at_once: int = AT_ONCE
) -> float:
    """Returns the seconds from the first prompt to the last answer."""
    waiting = iter(scripts)

    async def lane() -> None:
        for script in waiting:
            check_answer(script, await run(script.prompt))

    start = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(at_once)))
    return time.perf_counter() - start
