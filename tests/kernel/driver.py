"""Drives the kernel as a worker would, with no I/O. After every step it checks the log's invariants."""

from wakeline.kernel.decide import decide
from wakeline.kernel.effects import CallModel, ShowTokens
from wakeline.kernel.inputs import Composed, ModelFailed, ModelReplied, Newest, Queued, TakenOver
from wakeline.kernel.log.commands import Cancel, Prompt, ToolReport
from wakeline.kernel.log.commits import Position, seal, unseal
from wakeline.kernel.log.events import AssistantMessage, HookActed, ReasoningStarted, RunEnded
from wakeline.kernel.log.supplied_history import supplied_events
from wakeline.kernel.rules import Rules, WorkerRules
from wakeline.kernel.run.needs import release
from wakeline.kernel.state import checkpoints
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State, as_logged
from wakeline.kernel.types.definition import Definition, HookSpec, ToolSpec
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Message, Reply, Text, ToolResult, ToolUse
from wakeline.projections.audit import Audit
from wakeline.projections.requests import request_at

NOW_MS = 1_800_000_000_000
TOOLS = (
    ToolSpec("look", "", {}, "read"),
    ToolSpec("put", "", {}, "idempotent"),
    ToolSpec("pay", "", {}, "write"),
    ToolSpec("migrate", "", {}, "write", sequential=True),
)


def hooked(*points):
    return (HookSpec("guard", points),)


def act(point, action, description="why"):
    return HookActed(hook="guard", point=point, action=action, description=description)


def user(text):
    return Message("user", (Text(text),))


def assistant(*blocks, **fields):
    return Message("assistant", _blocks(blocks), **fields)


def results(**texts):
    return Message("tool", tuple(ToolResult(call, (Text(text),)) for call, text in texts.items()))


def prompt(run, *blocks, agent="support", **fields):
    return Prompt(run=run, agent=agent, blocks=_blocks(blocks), **fields)


def _blocks(blocks):
    return tuple(Text(block) if isinstance(block, str) else block for block in blocks)


def assert_paired(messages):
    expected = []
    for message in messages:
        assert [block.call for block in message.blocks if isinstance(block, ToolResult)] == expected
        expected = [block.call for block in message.blocks if isinstance(block, ToolUse)]
    assert not expected


class Session:
    """Methods that feed the kernel return the types of the events that it logged."""

    def __init__(self, history=(), *, leave_last_open=False, limits=None, **definition):
        self.limits = limits or Limits()
        self.deploy(**definition)
        self.now_ms = NOW_MS
        self.commits = []
        self.log = []
        self.inbox = []
        self.in_flight = {}
        self.messages = []
        self.audit = Audit()
        self.folded = State()
        self._commit(supplied_events(history, "h", leave_last_open=leave_last_open))
        self.state = self.folded

    def deploy(self, **definition):
        definition = {"name": "support", "model": "test:model", "tools": TOOLS} | definition
        # As a worker binds a pinned version to its own code.
        self.rules = Rules(
            Definition(**definition), self.limits, WorkerRules(task_backends=frozenset({"a2a"})), "v1"
        )

    def feed(self, *inputs):
        self.step = step = decide(
            self.state, [Newest({self.rules.definition.name: ""}), *inputs], self.rules, self.now_ms
        )
        self.state = step.state
        self._commit(step.events)
        self.messages += step.messages
        del self.inbox[: len(step.queued_ms)]
        wanted = self.in_flight | {each.key: each for each in step.effects if type(each) is not ShowTokens}
        self.in_flight = {key: effect for key, effect in wanted.items() if key in step.state.wanted}
        self._check(step)
        if step.events and checkpoints.is_at_rest(self.state):
            self._check_checkpoint()
        return [event.type for event in step.events]

    def _commit(self, events):
        if events:
            parent = self.commits[-1].position if self.commits else Position()
            self.commits.append(seal(events, parent, self.now_ms))
            stored = unseal("s1", self.commits[-1], parent)
            self.log += stored
            self.audit.see(stored)
            for event in stored:
                self.folded = apply(self.folded, event)
        assert self.audit.faults == []

    def _check(self, step):
        assert as_logged(self.state) == self.folded
        assert set(self.in_flight) == self.state.wanted
        assert [each.replace(cancelled=None) for each in self.state.queue] == self.inbox
        for effect in step.effects:
            if isinstance(effect, CallModel):
                branch = effect.key if effect.purpose else None
                started = [each for each in self.all(ReasoningStarted) if each.branch == branch][-1]
                assert_paired(effect.request.messages)
                assert started.message_count == len(effect.request.messages)
                assert request_at(self.log, started.seq, self.rules.definition) == effect.request

    def _check_checkpoint(self):
        made = checkpoints.Checkpoint(self.commits[-1].position, as_logged(self.state))
        assert (
            checkpoints.decode(checkpoints.unpack(checkpoints.encode(made, b"")[0], b"")).state == self.folded
        )

    def reload(self, *inputs):
        """Go on as a worker that knows only the log and the inbox."""
        self.state, self.in_flight = State(), {}
        for event in self.log:
            self.state = apply(self.state, event)
        others = [each for each in inputs if not isinstance(each, Queued)]
        return self.feed(Queued(tuple(self.inbox)), *others)

    def crash(self, *inputs, crashes=1):
        return self.reload(TakenOver(crashes), *inputs)

    def wait(self, ms):
        self.now_ms += ms
        return self.feed()

    def queued(self, *prompts):
        self.inbox += prompts
        return Queued(prompts)

    def send(self, run="r1", *blocks, **fields):
        return self.feed(self.queued(prompt(run, *(blocks or ["Hello"]), **fields)))

    def resume(self, run="r2", **fields):
        return self.feed(self.queued(prompt(run, **fields)))

    def cancel(self, run="r1", *inputs):
        return self.feed(Cancel(run, "cancel"), *inputs)

    def compose(self, *acts, **changes):
        return self.feed(Composed(self.state.run.key, self.request.replace(**changes), acts))

    def replied(self, *blocks, stop="stop", usage=None, key=None, **fields):
        reply = Reply(_blocks(blocks), stop, "test", usage=usage)
        return ModelReplied(
            key=(key := key or self.state.run.key), reply=reply, nonce=f"{len(self.log)}{key}_", **fields
        )

    def reply(self, *blocks, **fields):
        return self.feed(self.replied(*blocks, **fields))

    def call(self, *tools):
        """Reply with a call of each tool, and return the calls' ids."""
        self.reply(*(ToolUse(tool) for tool in tools), stop="tool_calls")
        return [block.call for block in self.last(AssistantMessage).blocks]

    def fail(self, kind="provider", key=None, message="It broke.", **fields):
        return self.feed(ModelFailed(key=key or self.state.run.key, kind=kind, message=message, **fields))

    def reported(self, call, content="done", outcome="ok", run="r1", **fields):
        content = _blocks([content])
        return ToolReport(run=run, call=call, tool="tool", outcome=outcome, content=content, **fields)

    def report(self, *arguments, **fields):
        return self.feed(self.reported(*arguments, **fields))

    def all(self, kind):
        return [event for event in self.log if isinstance(event, kind)]

    def last(self, kind):
        return self.all(kind)[-1]

    @property
    def outcome(self):
        return self.last(RunEnded)

    @property
    def asked(self):
        """The effects of the last step, as (type, key)."""
        return [(type(effect), effect.key) for effect in self.step.effects]

    @property
    def request(self):
        return self.in_flight[self.state.run.key].request

    @property
    def texts(self):
        return [message.text for message in self.request.messages]

    @property
    def due(self):
        return release(self.state, self.rules, self.now_ms).due

    @property
    def stored_bytes(self):
        return sum(len(commit.body) for commit in self.commits)
