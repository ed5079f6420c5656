"""Describes a conversation's turn to a remote backend, and cancels the backend's task."""

import asyncio
import hashlib

from wakeline.kernel.effects import CancelRemote, RemoteCall
from wakeline.kernel.inputs import RemoteStopped
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.backends.base import RemoteTurn
from wakeline.workers.common.logs import log
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.models.base import ModelFailure

_CANCEL_SECONDS = 10


def turn_of(job_context: JobContext, call: RemoteCall, request: ModelRequest) -> RemoteTurn:
    """Ids are hashed, so that the remote does not learn the session's id."""

    def digest(what: str) -> str:
        whole = f"{job_context.services.store.keys.namespace}:{what}:{job_context.lease.keys.session}"
        return hashlib.sha256(whole.encode()).hexdigest()[:32]

    own_context = digest(job_context.agent.rules.definition.name)
    return RemoteTurn(request, digest(call.message), call.is_repeat, call.task, call.context, own_context)


class CancelRemoteJob(Job[CancelRemote]):
    def __init__(self, job_context: JobContext, effect: CancelRemote) -> None:
        self._turn = turn_of(job_context, effect.remote, ModelRequest(()))
        super().__init__(job_context, effect)

    async def _work(self) -> None:
        remote, error = self._agent.code.remote, None
        try:
            if remote is None:
                raise ModelFailure("provider_permanent", "The agent no longer has a remote backend.")
            async with asyncio.timeout(_CANCEL_SECONDS):
                await remote.cancel(self._turn)
        except ModelFailure as failure:
            error = failure.message
        except TimeoutError:
            error = f"The remote did not answer in {_CANCEL_SECONDS} s."
        if error:
            log.warning("The remote task may still run, since it could not be cancelled: %s", error)
        self._finish(RemoteStopped(self._key, error))
