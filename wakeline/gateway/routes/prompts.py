"""The routes that start runs and sessions."""

import time
from functools import partial
from typing import Annotated, Any, TypeAlias

from litestar import post, put
from litestar.params import HeaderParameter, JSONBody
from msgspec.structs import asdict

from wakeline.client import rewinds
from wakeline.client.run import Run
from wakeline.gateway import bodies
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.bodies import RunId, SessionId
from wakeline.gateway.errors import forbidden
from wakeline.gateway.routing import Id, TheCaller, TheClient, needs
from wakeline.kernel.admission.checks import checked_ms
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.plans import RunOptions

Key: TypeAlias = Annotated[
    str | None,
    HeaderParameter(name="Idempotency-Key", description="A resend with the same key stores nothing more."),
]


@post("/v1/sessions/{session:str}/prompts", status_code=202, **needs("send"))
async def send(
    client: TheClient, caller: TheCaller, session: Id, data: JSONBody[bodies.PromptBody], key: Key = None
) -> RunId:
    """Queue a prompt. Once this answers, the prompt is stored and will get an outcome.

    A prompt with `at` is answered at once too. Until its time the run is `queued`, and its stream is quiet.
    """
    return _named(await client.send(session=session, key=key, **_allowed(caller, data)))


@post("/v1/prompts", status_code=202, **needs())
async def send_to_new_session(client: TheClient, data: JSONBody[bodies.PromptBody], key: Key = None) -> RunId:
    """Queue a prompt in a session that is derived from the key, or else new."""
    return _named(await client.send(key=key, **asdict(data)))


@post("/v1/sessions/{session:str}/resume", status_code=202, **needs("send"))
async def resume(
    client: TheClient,
    caller: TheCaller,
    session: Id,
    data: JSONBody[bodies.ResumeBody | None] = None,
    key: Key = None,
) -> RunId:
    """Start a run that goes on from the last message."""
    return _named(await client.resume(session, key=key, **_allowed(caller, data or bodies.ResumeBody())))


@post("/v1/sessions/{session:str}/variants", status_code=202, **needs())
async def try_variants(
    client: TheClient, session: Id, data: JSONBody[bodies.VariantsBody], key: Key = None
) -> RunId:
    """Queue a prompt that is answered once for each variant."""
    return _named(await client.try_variants(session=session, key=key, **asdict(data)))


@put("/v1/sessions/{session:str}", status_code=201, **needs())
async def create(
    client: TheClient, session: Id, data: JSONBody[bodies.CreateBody | None] = None
) -> SessionId:
    """Start a session from a history of Chat Completions messages, or of those that a transcript has."""
    await client.create(session, **asdict(data or bodies.CreateBody()))
    return SessionId(session)


@post("/v1/sessions/{session:str}/fork", status_code=201, **needs("send"))
async def fork(
    client: TheClient, caller: TheCaller, session: Id, data: JSONBody[bodies.ForkBody | None] = None
) -> SessionId:
    """Start a session from an earlier point of this one. A limited token must name a `to` in its reach."""
    data = data or bodies.ForkBody()
    if caller.grant and not (data.to and caller.grant.covers(data.to)):
        raise forbidden("With a limited token, `to` must name a session that it was issued for.")
    return SessionId(await client.fork(session, at=data.at, to=data.to))


@post("/v1/sessions/{session:str}/rewind", status_code=200, **needs("send"))
async def rewind(client: TheClient, session: Id, data: JSONBody[bodies.RewindBody]) -> SessionId:
    """Let the session go on from an earlier event. No effect since then is repeated in the next run."""
    await client.rewind(session, at=data.at)
    return SessionId(session)


@post("/v1/sessions/{session:str}/retry", status_code=202, **needs("send"))
async def retry(
    client: TheClient, caller: TheCaller, session: Id, data: JSONBody[bodies.RetryBody | None] = None
) -> RunId:
    """Rewind to a run's prompt, by default the last, and answer it again.

    A limited token can retry only its own agent's runs. The new run has the token's `context`, `tenant`,
    `priority` and `budget`.
    """
    data = data or bodies.RetryBody()
    caller.must_not_set(reply_to=data.reply_to)
    run, _ = await rewinds.retry(client, session, data.run, data.reply_to, adapt=partial(_as_sent_by, caller))
    return _named(run)


def _as_sent_by(caller: Caller, prompt: Prompt) -> Prompt:
    """Someone with more rights may have sent the first prompt. A limited token gets none of them."""
    if (grant := caller.grant) is None:
        return prompt
    if prompt.agent != grant.agent:
        raise forbidden(f"The token was issued for the agent {grant.agent!r}.")
    return prompt.replace(
        context=grant.context,
        tenant=grant.tenant,
        priority=grant.priority or 0,
        variants=(),
        wishes=RunOptions(client_tools=prompt.wishes.client_tools, budget=grant.budget),
    )


def _allowed(caller: Caller, body: bodies.ResumeBody) -> dict[str, Any]:
    """The client's arguments. A limited token supplies all that its holder may not choose."""
    fields, grant = asdict(body), caller.grant
    if grant is None:
        return fields
    caller.must_not_set(**{name: fields[name] for name in ("context", "overrides", "version", "resolver")})
    caller.must_not_set(
        budget=body.budget, tenant=body.tenant, priority=body.priority, reply_to=body.reply_to
    )
    if body.at is not None and _unix_seconds(body.at) > grant.expires:
        raise forbidden("`at` is after the token expires. Give an earlier time, or use the full token.")
    fields |= {"tenant": grant.tenant, "priority": grant.priority, "budget": grant.budget}
    if body.agent not in (None, grant.agent):
        raise forbidden(f"The token was issued for the agent {grant.agent!r}.")
    if body.decisions:
        caller.must_have("decide")
        said = {
            call: each if isinstance(each, dict) else {"decision": each}
            for call, each in body.decisions.items()
        }
        for each in said.values():
            caller.must_not_set(by=each.get("by"))
        fields["decisions"] = {call: each | {"by": grant.user} for call, each in said.items()}
    return fields | {"agent": grant.agent, "context": grant.context}


def _unix_seconds(at: str | float) -> float:
    return checked_ms("at", at) / 1000 if isinstance(at, str) else time.time() + at


def _named(run: Run) -> RunId:
    return RunId(run.session, run.id)


ROUTES = (send, send_to_new_session, resume, try_variants, create, fork, rewind, retry)
