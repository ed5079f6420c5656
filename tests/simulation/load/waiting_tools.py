"""Tools that sleep or wait for a signal, and a long one that reports its progress and keeps checkpoints."""

import asyncio

from tests.simulation.record import Asked, JobRun
from wakeline import ToolContext, tool

NAMES = ("paid", "replied")
JOB_STEPS = 6


async def _start_waiting(ctx, name, effect, word):
    world, random = ctx.deps, ctx.deps.random
    world.record.ran(name, effect, ctx, word)
    signal, seconds = random.choice([*NAMES, *NAMES, "", ""]), random.choice([0, 0.05, 0.4, 0.4, 1.2, 1.2])
    end = world.record.moment_of(world.loop.now + seconds) if random.random() < 0.3 else seconds
    asked = Asked(ctx.session, ctx.call, signal, world.loop.now + seconds)
    world.record.asked.append(asked)
    world.record.note(
        f"runs {name} {ctx.call} of {ctx.session}, to wait {seconds} s for {signal or 'nothing'}"
    )
    await asyncio.sleep(random.choice([0, 0, 0.1, 0.4]))
    return ctx.wait_for(signal, timeout=end) if signal else ctx.sleep(end)


@tool(effect="read", timeout=2)
async def observe(ctx: ToolContext, word: str):
    return await _start_waiting(ctx, "observe", "read", word)


@tool(effect="idempotent", timeout=2)
async def hold(ctx: ToolContext, word: str):
    return await _start_waiting(ctx, "hold", "idempotent", word)


@tool(timeout=2)
async def charge(ctx: ToolContext, word: str):
    return await _start_waiting(ctx, "charge", "write", word)


@tool(effect="idempotent", timeout=4)
async def grind(ctx: ToolContext, word: str):
    record = ctx.deps.record
    record.ran("grind", "idempotent", ctx, word)
    job = JobRun(ctx.call, ctx.last_checkpoint, record.seen_by_holder(ctx.session), [])
    record.jobs.append(job)
    record.note(f"runs grind {ctx.call} of {ctx.session} from {job.found}")
    for step in range(job.found["step"] + 1 if job.found else 0, JOB_STEPS):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.1, 0.3] if ctx.deps.is_rough else [0.01]))
        job.saved.append({"job": ctx.call, "step": step, "attempt": record.jobs.index(job)})
        ctx.checkpoint(job.saved[-1])
        ctx.progress(f"<progress {ctx.call} {step}>")
    return f"grind done for {word}"


WAITING_TOOLS = (observe, hold, charge, grind)
