"""The job that evaluates the guards of a state's transitions."""

from wakeline.kernel.effects import CheckGuards
from wakeline.kernel.inputs import GuardsAnswered
from wakeline.kernel.types.definition import HookPoint
from wakeline.workers.agents.hooks.chain import HookFailed
from wakeline.workers.jobs.base import Job


class CheckGuardsJob(Job[CheckGuards]):
    async def _work(self) -> None:
        agent, effect = self._agent, self._effect
        for transition in agent.code.transitions[effect.state]:
            if transition.guard is None or transition.check != effect.check:
                continue
            name = f"guard from {effect.state} to {transition.to}"
            point: HookPoint = "before_model" if effect.check == "before" else "after_model"
            try:
                if await agent.hooks.ask(name, point, bool, transition._ask, self._ctx, effect.messages):
                    return self._finish(GuardsAnswered(self._key, transition.to))
            except HookFailed as failed:
                return self._finish(GuardsAnswered(self._key, acts=(failed.act,)))
        return self._finish(GuardsAnswered(self._key))
