"""One decision in the making: the rules it is made under, and what it has logged and asked for so far."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from msgspec.structs import replace

from wakeline.kernel.admission.resolution import Policy
from wakeline.kernel.effects import Caller, Effect
from wakeline.kernel.inputs import Streamed
from wakeline.kernel.log.commands import OutboxMessage, Prompt, Signal
from wakeline.kernel.log.events import Event, HookActed
from wakeline.kernel.requests.call_config import (
    CallConfig,
    call_config_of,
    caller_of,
    fallback_chains,
    models_of,
)
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import Branch, RunState, State
from wakeline.kernel.types.definition import Definition, version_of
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import JsonObject, ToolResult, Usage, Value
from wakeline.kernel.types.plans import RunOptions

Cost: TypeAlias = Callable[[Usage], float]
"""In US dollars."""


class ReplyCaps(Value, frozen=True):
    """`own` is the output cap that a model sends by default. A budget sets none above `highest`."""

    own: int | None
    highest: int | None = None


class Host(Value, frozen=True):
    """The worker's own settings that the core goes by."""

    policy: Policy = "persistent"
    replaces_resolver: bool = False


_PLAIN_HOST = Host()


class Rules:
    """The agent that a lease holder serves, with what the core looks up on every step."""

    def __init__(
        self,
        definition: Definition,
        limits: Limits,
        host: Host = _PLAIN_HOST,
        version: str = "",
        *,
        is_published: bool = True,
        costs: Mapping[str, Cost] | None = None,
        reply_caps: Mapping[str, ReplyCaps] | None = None,
        is_down: Callable[[str, str | None], bool] = lambda slot, tenant: False,
    ) -> None:
        """`version` is given where the definition is not, or not exactly, the one published under it.

        `costs` and `reply_caps` are by slot, the former for the models whose price is known. `is_down` is
        what the pool knows of a model, for a tenant.
        """
        self.costs = costs or {}
        self.reply_caps = reply_caps or {}
        self.is_down = is_down
        self.models = models_of(definition)
        self.fallback_chains = fallback_chains(definition)
        self.unpriced = [name for slot, name in self.models.items() if slot not in self.costs]
        self.definition = definition
        self.limits = limits
        self.host = host
        self.version = version or version_of(definition)
        self.is_published = is_published
        self.tools = definition.all_tools
        points = {point for hook in definition.hooks for point in hook.points}
        self.edits_requests = "before_model" in points
        self.edits_results = "after_tool" in points
        self.vets = "before_tool" in points
        self.routes = bool(
            definition.states
            or definition.strategy != "none"
            or any(each.routed for each in definition.skills)
        )
        self._plain = call_config_of(definition, State())

    def call_config(self, state: State) -> CallConfig:
        run = state.run
        is_special = run and (run.part or run.overrides or run.parent or run.wishes.client_tools)
        return (
            call_config_of(self.definition, state)
            if self.routes or state.turn.variant or is_special
            else self._plain
        )

    def asks_resolver(self, wishes: RunOptions) -> bool:
        return self.host.replaces_resolver or wishes.resolver not in (None, "default")


class Step:
    """`decide`'s result: store `events` and `letters`, then start `effects`, and go on from `state`."""

    __slots__ = (
        "effects",
        "events",
        "gives_way",
        "has_compacted",
        "letters",
        "now_ms",
        "rules",
        "state",
        "streamed",
        "waits_ms",
    )

    def __init__(self, state: State, rules: Rules, now_ms: int) -> None:
        self.state = state
        self.rules = rules
        self.now_ms = now_ms
        self.events: list[Event] = []
        self.effects: list[Effect] = []
        self.letters: list[OutboxMessage] = []
        self.waits_ms: list[int] = []
        """For each prompt that is taken, the time since it was accepted."""
        self.gives_way = False
        self.streamed: dict[str, Streamed] = {}
        self.has_compacted = False

    @property
    def taken(self) -> int:
        """How many prompts the events take from the front of the inbox."""
        return len(self.waits_ms)

    @property
    def run(self) -> RunState:
        assert self.state.run is not None
        return self.state.run

    @property
    def is_overdue(self) -> bool:
        deadline_ms = self.run.deadline_ms
        return deadline_ms is not None and deadline_ms <= self.now_ms

    @property
    def is_draining(self) -> bool:
        return self.state.draining

    def log(self, event: Event) -> None:
        self.events.append(event)
        self.state = apply(self.state, event)

    def log_acts(self, acts: Iterable[HookActed], run: str | None = None) -> None:
        """Log hooks' acts under `run`, or else under the run in progress."""
        for act in acts:
            self.log(replace(act, run=run or self.run.id))

    @property
    def origin(self) -> tuple[str, JsonObject, str, Caller]:
        """The run and the branch that an effect belongs to."""
        run, state = self.run, self.state
        return run.id, state.context, run.purpose, caller_of(self.rules.definition, state)

    def ask(self, effect: Effect) -> None:
        self.effects.append(effect)
        self.state = replace(self.state, pending=self.state.pending | {effect.key})

    def send(self, session: str, command: Prompt | Signal) -> None:
        self.letters.append(OutboxMessage(session, command))

    @property
    def given(self) -> dict[str, ToolResult]:
        return self.state.given

    def give(self, result: ToolResult) -> None:
        self.state = replace(self.state, given={result.call: result} | self.state.given)

    def settle(self, key: str) -> bool:
        """Mark an effect as over. False if it was no longer wanted."""
        if key not in self.state.pending:
            return False
        self.state = replace(self.state, pending=self.state.pending - {key})
        return True

    def take_prompt(self) -> Prompt:
        queue = self.state.queue
        self.state = replace(self.state, queue=queue[1:])
        self.waits_ms.append(self.now_ms - queue[0].accepted_ms)
        return queue[0]


class BranchStep(Step):
    """A step as one branch sees it. So a branch calls models and tools by the same code as a run."""

    __slots__ = ("_name", "root")

    def __init__(self, root: Step, branch: str) -> None:
        self.root, self._name = root, branch
        self.rules, self.now_ms = root.rules, root.now_ms
        self.events, self.effects, self.streamed = root.events, root.effects, root.streamed
        self.letters = root.letters

    @property
    def branch(self) -> Branch:
        return self.root.state.branches[self._name]

    @property
    def state(self) -> State:
        return self.branch.state

    @state.setter
    def state(self, state: State) -> None:
        self.root.state = self.root.state.with_branch(self.branch.replace(state=state))

    @property
    def is_draining(self) -> bool:
        return self.root.is_draining

    @property
    def given(self) -> dict[str, ToolResult]:
        return self.root.given

    def give(self, result: ToolResult) -> None:
        self.root.give(result)

    def log(self, event: Event) -> None:
        event.branch = self._name
        self.root.log(event)
