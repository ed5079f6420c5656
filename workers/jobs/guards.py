"""The effect that asks a state's guards."""

from wakeline.kernel.effects import CheckGuards
from wakeline.kernel.inputs import Guarded
from wakeline.kernel.types.definition import HookPoint
from wakeline.workers.agents.hook_chain import HookFailed
from wakeline.workers.jobs.base import Job, JobContext


class Guarding(Job):
    def __init__(self, job_context: JobContext, effect: CheckGuards) -> None:
        self._effect = effect
        super().__init__(job_context, effect)

    async def _work(self) -> None:
        served, effect = self._context.served, self._effect
        for transition in served.code.transitions[effect.state]:
            if transition.guard is None or transition.check != effect.check:
                continue
            name = f"guard from {effect.state} to {transition.to}"
            point: HookPoint = "before_model" if effect.check == "before" else "after_model"
            try:
                if await served.hooks.ask(name, point, bool, transition._ask, self._ctx, effect.messages):
                    return self._tell(Guarded(self._key, transition.to))
            except HookFailed as failed:
                return self._tell(Guarded(self._key, acts=(failed.act,)))
        return self._tell(Guarded(self._key))
