"""Random histories of a session: results, commands and crashes in any order. A seed replays one."""

from random import Random

from msgspec.structs import replace

from tests.kernel.driver import TOOLS, Session, act, assistant, hooked, prompt, results, user
from tests.kernel.routed import ALL_ROUTERS, BILLING, FRONT
from wakeline.kernel.effects import (
    CallModel,
    CancelRemote,
    CheckCall,
    CheckGuards,
    CheckQueue,
    Compose,
    Reconcile,
)
from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.inputs import (
    CallChecked,
    Composed,
    Draining,
    GuardsAnswered,
    ModelDeferred,
    ModelFailed,
    QueueChecked,
    RemoteStopped,
    RemoteTaskReported,
    Streamed,
)
from wakeline.kernel.log.commands import (
    Cancel,
    ChildAsks,
    ChildEnds,
    ChildSettled,
    Choice,
    Decision,
    QueueReady,
)
from wakeline.kernel.log.events import Wait
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import ToolSpec, TransitionSpec, Variant
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Image, ToolUse, Usage
from wakeline.workers.models.wire.refusal_causes import FILTERED, TOO_LONG, refusal_of

_PICTURE = Image(b"pixels", "image/png")
_WAITING_TOOLS = (
    ToolSpec("refund_all", "", {}, approval=True),
    ToolSpec("ask", "", {}, kind="question"),
    ToolSpec("helper", "", {}, "read", kind="delegate", agent="helper"),
    ToolSpec("transfer", "", {}, kind="handoff", agent="support"),
)
_HISTORY = (
    user("Pay"),
    assistant(ToolUse("pay", call="a"), ToolUse("look", call="b")),
    results(a="paid"),
    assistant("Paid."),
    assistant("Pa", incomplete=True),
)

REFUSALS = [Refusal(), TOO_LONG, FILTERED, refusal_of(400, "No."), refusal_of(413, "No.")]


class Chaos:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.session = Session(
            random.choices(_HISTORY, k=random.choice([0, 0, 2, 5])),
            leave_last_open=self.chance(0.5),
            limits=Limits(max_calls_per_reply=4),
            hooks=hooked(*random.sample(["before_model", "before_tool"], random.randint(0, 2))),
            max_steps=random.choice([2, 8]),
            max_attempts=random.choice([3, None]),
            fallbacks={"": ("test:second",)} if seed % 3 == 1 and seed % 10 else {},
            temperature=random.choice([None, 0.5]),
            tools=(*TOOLS, *_WAITING_TOOLS),
            budget=random.choice([None, None, Budget(total_tokens=random.randint(100, 3000))]),
            max_output_tokens=random.choice([None, 50]),
            compact_at_tokens=random.choice([None, 150]),
            **(self._routing() if seed % 2 else {} if seed % 10 else {"backend": "a2a"}),
        )
        self.prompts = []
        self.reports = []
        """Real results of tools that were started, which may be handed in at any later time."""
        self.effects = []
        self._answers = []

    def _routing(self):
        ways = (TransitionSpec("billing", guard="f"), TransitionSpec("billing", when="so", check="after"))
        return ALL_ROUTERS | {
            "states": (FRONT.replace(transitions=FRONT.transitions + ways), BILLING),
            "max_calls": self.random.choice([1, 3, 4]),
            "shadow": self.random.choice([None, Variant(temperature=1.0)]),
        }

    def chance(self, share):
        return self.random.random() < share

    def live(self, moves):
        session = self.session
        for _ in range(moves):
            session.now_ms += self.random.choice([0, 0, 50, 400])
            if self.chance(0.1):
                session.crash(
                    *self._still_in_inbox(), *self._commands(), crashes=self.random.choice([1, 1, 1, 2, 5])
                )
            elif session.state.draining and not session.in_flight:
                session.reload(*self._still_in_inbox())
            else:
                over = [effect for effect in session.in_flight.values() if self.chance(0.6)]
                inputs = [*map(self._any_result, over), *self._commands()]
                session.feed(*self.random.sample(inputs, len(inputs)))
            self._note_effects()

    def calm_down(self):
        """With no more faults and no new prompts, work off what is left."""
        session = self.session
        for _ in range(20 * len(self.prompts) + 40):
            if session.in_flight:
                session.feed(*map(self._good_result, session.in_flight.values()))
            elif children := self._children():
                session.reload(
                    *(ChildEnds(call, "succeeded", ()) for call in children), *self._still_in_inbox()
                )
            elif session.due:
                session.now_ms = max(session.now_ms, session.due.at_ms)
                session.reload(*self._still_in_inbox())
            else:
                return
            self._note_effects()

    def _children(self):
        states = [self.session.state, *(each.state for each in self.session.state.branches.values())]
        return [
            call.use.call
            for each in states
            for call in each.conversation.calls
            if call.child and not call.result
        ]

    def _still_in_inbox(self):
        return [each for each in self._answers if each.call in self.session.state.given]

    def _from_others(self):
        random, run = self.random, self.session.state.run
        for call in [each.id for each in run.waits.listed] if run and self.chance(0.5) else ():
            word = random.choice(["approve", "approve", "deny", "answer"])
            yield Decision(
                call, word, arguments={"task": "Less."} if word == "approve" and self.chance(0.3) else None
            )
        for call in self._children():
            below = f"below_{call}"
            yield random.choice(
                [
                    ChildEnds(call, "failed", (), Usage(1, 1)),
                    ChildAsks(call, Wait("approval", below)),
                    ChildSettled(below, "approval", "deny"),
                ]
            )

    def _note_effects(self):
        for effect in self.session.step.effects:
            self.effects.append(effect)
            if hasattr(effect, "use") and not isinstance(effect, CheckCall):
                acts = self._acts("after_tool")
                self.reports.append(self.session.reported(effect.key, run=effect.run, acts=acts))

    def _commands(self):
        random, session = self.random, self.session
        if self.chance(0.25):
            self.prompts.append(f"r{len(self.prompts)}")
            yield session.queued(
                prompt(
                    self.prompts[-1],
                    *random.choice([["Hi"], ["Hi"], ["Look", _PICTURE], []]),
                    on_busy=random.choice(["queue", "steer"]),
                    deadline_ms=session.now_ms + 600 if self.chance(0.15) else None,
                    variants=(Variant(), Variant(temperature=1.0)) if self.chance(0.2) else (),
                )
            )
        if session.state.branches and self.chance(0.2):
            branch = random.choice(list(session.state.branches.values()))
            yield Choice(branch.run.id, branch.id, self.chance(0.6))
        self._answers += (signals := list(self._from_others()))
        yield from signals
        if session.state.run and session.state.run.plan.backend == "a2a":
            yield RemoteTaskReported(session.state.run.key, "task", "context")
        if self.prompts and self.chance(0.15):
            yield Cancel(random.choice(self.prompts[-3:]), "cancel")
        if self.reports and self.chance(0.2):
            yield random.choice(self.reports[-6:])
        if self.chance(0.2):
            yield Streamed(random.choice([*session.in_flight, "r0"]), "So far", "")
        if self.chance(0.3):
            yield QueueReady()
        if self.chance(0.03):
            yield Draining()

    def _acts(self, point):
        actions = self.random.choices([[], ["edited"], ["raised"]], [30, 5, 1])[0]
        return tuple(act(point, action) for action in actions)

    def _good_result(self, effect):
        match effect:
            case Compose():
                return Composed(effect.key, effect.request)
            case CancelRemote():
                return RemoteStopped(effect.key)
            case CheckGuards():
                return GuardsAnswered(effect.key)
            case CheckQueue():
                return QueueChecked(effect.key, None)
            case CallModel():
                return self.session.replied("Done.", key=effect.key)
            case CheckCall() if effect.spec:
                return CallChecked(effect.key)
        return self.session.reported(effect.key, run=effect.run)

    def _any_result(self, effect):
        random = self.random
        match effect:
            case Compose():
                messages = [message for message in effect.request.messages if self.chance(0.9)]
                request = effect.request.replace(
                    messages=messages, instructions=random.choice(["", "a", "ba"])
                )
                return Composed(effect.key, request, self._acts("before_model"))
            case CancelRemote():
                return RemoteStopped(effect.key)
            case CheckGuards():
                return GuardsAnswered(effect.key, random.choice([None, None, "billing"]))
            case CheckQueue():
                return QueueChecked(effect.key, random.choice([None, None, 3]))
            case CallModel() if not effect.remote and self.chance(0.1):
                return ModelDeferred(effect.key, "account", "provider", 0)
            case CallModel() if self.chance(0.2):
                kind = random.choice(["provider", "provider_stream", "provider_permanent"])
                refusal = random.choice(REFUSALS) if kind == "provider_permanent" else Refusal()
                message, is_outage = random.choice(["No.", "Never."]), self.chance(0.5)
                return ModelFailed(
                    key=effect.key, kind=kind, message=message, refusal=refusal, is_outage=is_outage
                )
            case CallModel():
                tools = random.choices(
                    [
                        "look",
                        "put",
                        "pay",
                        "pay",
                        "migrate",
                        "missing",
                        "",
                        *(each.name for each in _WAITING_TOOLS),
                    ],
                    k=random.choice([0, 0, 1, 3, 5]),
                )
                return self.session.replied(
                    random.choice(
                        ["Text", "Text", "billing", "front", "maths", "cot", "react", "plan and execute"]
                    ),
                    *(ToolUse(tool, {"task": "Help."}) for tool in tools),
                    stop=random.choices(["stop", "pause", "length"], [8, 2, 1])[0],
                    usage=random.choice([None, Usage(2, 1)]),
                    key=effect.key,
                    acts=self._acts("after_model"),
                    output_fault="Wrong." if self.chance(0.2) else None,
                )
            case CheckCall() if effect.spec:
                block = (act("before_tool", "blocked"),)
                if not effect.is_approved and self.chance(0.2):
                    return CallChecked(effect.key, (replace(act("before_tool", "asked"), call=effect.key),))
                return CallChecked(effect.key, block if self.chance(0.2) else self._acts("before_tool"))
        outcome = "unknown" if isinstance(effect, Reconcile) else random.choice(["ok", "error"])
        return self.session.reported(effect.key, "x", outcome, effect.run, acts=self._acts("after_tool"))
