"""Workload W: what each run says, and a model and a tool that answer at once. Also its variants."""

import asyncio
import random
import string
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from ops.benchmarks import BenchmarkError

AT_ONCE = 64
PROCESSES = 2
"""That serve the conversations."""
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
        self.calls = 0
        self._lock = threading.Lock()

    def scripts(self, count: int) -> list[Script]:
        """The next scripts. Making them takes time, so do it before the clock starts."""
        scripts = [self._script() for _ in range(count)]
        self._scripts += scripts
        return scripts

    def model(self, history: Sequence[Any], text_of: Callable[[Any], str] = str) -> Turn:
        """`history` has the contender's own messages, and `text_of` reads one."""
        self._count_call()
        return self._turns[text_of(history[-1])]

    def tool(self, argument: str) -> str:
        self._count_call()
        return self._results[argument]

    def runs_in(self, history: Sequence[str]) -> list[Sequence[str]]:
        """The steps of each run in a session's history, which are all its texts but the prompts."""
        size = 2 * self.rounds + 2
        return [history[start + 1 : start + size] for start in range(0, len(history), size)]

    def check_steps(self, stored: Iterable[Sequence[str]]) -> None:
        """`stored` has each run's steps, as read back. Every step must have run once and been stored once."""
        wanted, found = Counter(each.steps for each in self._scripts), Counter(map(tuple, stored))
        if found != wanted:
            raise BenchmarkError(
                f"Of {wanted.total()} runs, {(wanted - found).total()} are not stored with their steps, "
                f"and {(found - wanted).total()} stored runs match no script."
            )
        if self.calls != (steps := sum(map(len, wanted))):
            raise BenchmarkError(f"The model and the tool were called {self.calls} times, not {steps}.")

    def _count_call(self) -> None:
        with self._lock:  # A contender may run its steps on threads.
            self.calls += 1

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


class Conversations(Workload):
    """Sessions in which each turn is a run of W, and the model checks the history that it is given.

    Each call checks the length and one message at random. A session's last call checks every message. To
    do that at each call would measure how fast the check reads a contender's kind of message.
    """

    def __init__(self) -> None:
        super().__init__()
        self.worked_on: list[str] = []
        """The arguments that this process's tool was given."""
        self._places: dict[str, tuple[list[str], int]] = {}
        self._spot = random.Random(_SEED)

    def sessions(self, count: int, turns: int) -> list[list[Script]]:
        sessions = [self.scripts(turns) for _ in range(count)]
        for scripts in sessions:
            texts = [text for each in scripts for text in (each.prompt, *each.steps)]
            self._places.update((text, (texts, length)) for length, text in enumerate(texts, 1))
        return sessions

    def model(self, history: Sequence[Any], text_of: Callable[[Any], str] = str) -> Turn:
        texts, length = self._places[text_of(history[-1])]
        checked = range(length) if length == len(texts) - 1 else [self._spot.randrange(length)]
        if len(history) != length or any(text_of(history[at]) != texts[at] for at in checked):
            raise BenchmarkError(f"The model's {len(history)} messages are not its session's {length}.")
        return super().model(history, text_of)

    def tool(self, argument: str) -> str:
        self.worked_on.append(argument)
        return super().tool(argument)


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
