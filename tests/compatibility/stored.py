"""A namespace as text, and what a reader gets from it."""

import ast
import asyncio
import contextlib
import hashlib
import io
import json
import re
import shutil

import msgspec
import redis.asyncio

from tests.compatibility.shop import Runs
from wakeline import Client
from wakeline.admin.model_calls import model_call
from wakeline.cli import main
from wakeline.store.shared import agents

NAMESPACE = "sample"
ARCHIVE_URL = "ARCHIVE_URL"
"""What stands for the archive's place in a sample's keys."""
_FILE_DATA = re.compile(rb'(?<="data":")[^"]{10000,}')


async def dump(raw):
    """The commands that make every key again, one a line."""
    commands = []
    for key in sorted(await raw.keys(f"{NAMESPACE}:*")):
        match await raw.type(key):
            case b"string":
                commands.append(("SET", key, await raw.get(key)))
            case b"hash":
                commands += [("HSET", key, *pair) for pair in sorted((await raw.hgetall(key)).items())]
            case b"set":
                commands += [("SADD", key, member) for member in sorted(await raw.smembers(key))]
            case b"zset":
                members = await raw.zrange(key, 0, -1, withscores=True)
                commands += [("ZADD", key, score, member) for member, score in members]
            case b"stream":
                entries, about = await raw.xrange(key), await raw.xinfo_stream(key)
                commands += [("XADD", key, id, *sum(fields.items(), ())) for id, fields in entries]
                commands += [] if entries else [("XADD", key, "MAXLEN", 0, "0-1", "", "")]
                commands.append(("XSETID", key, about["last-generated-id"]))
                commands += [command async for command in _groups(raw, key)]
            case kind:
                raise NotImplementedError(f"{key} is a {kind}.")
        if (left_ms := await raw.pttl(key)) > 0:
            commands.append(("PEXPIRE", key, left_ms))
    return "".join(f"{tuple(map(_text, command))!r}\n" for command in commands)


async def _groups(raw, key):
    for group in await raw.xinfo_groups(key):
        yield "XGROUP", "CREATE", key, group["name"], group["last-delivered-id"]
        for each in await raw.xpending_range(key, group["name"], "-", "+", group["pending"] + 1):
            taken = ("TIME", 0, "FORCE", "JUSTID")
            yield "XCLAIM", key, group["name"], each["consumer"], 0, each["message_id"], *taken


def _text(value):
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


async def load(raw, text):
    pipeline = raw.pipeline(transaction=False)
    pipeline.response_callbacks = {}
    for command in map(ast.literal_eval, text.splitlines()):
        pipeline.execute_command(
            command[0], *(str(each).encode(errors="surrogateescape") for each in command[1:])
        )
    await pipeline.execute()


def copy_archive(sample, folder):
    """Returns the copy's URL, or None for a sample with no archive."""
    if not (sample / "archive").exists():
        return None
    return shutil.copytree(sample / "archive", folder / "archive").as_uri()


async def load_sample(url, sample, folder):
    """Returns the URL of its archive, which is copied into the folder."""
    archive = copy_archive(sample, folder)
    async with redis.asyncio.from_url(url) as raw:
        await load(raw, (sample / "keys.txt").read_text("utf-8").replace(ARCHIVE_URL, archive or ""))
    return archive


async def command(url, *arguments):
    """Its JSON lines. It must succeed."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as out:
        code = await asyncio.to_thread(main, [*arguments, "--url", url, "--namespace", NAMESPACE, "--json"])
    printed = out.buffer.getvalue()
    assert code == 0, printed
    return [json.loads(line) for line in printed.splitlines()]


async def readings(url):
    """Lists of JSON objects, by what was asked for."""
    found = {listing: await command(url, listing) for listing in ("sessions", "approvals", "usage", "dead")}
    async with Client(url, namespace=NAMESPACE) as client:
        store = await client._store()
        versions = sorted(await agents.published(store))
        found["definitions"] = [_in_full(await agents.definition(store, each)) for each in versions]
        if store.format > 1:
            found |= {listing: await command(url, listing) for listing in ("runs", "delayed", "schedules")}
            found["activity"] = await client.sessions(order="activity")
            shares = [row for row in await command(url, "agents") if row["rollout"]]
            found["rollouts"] = [[row["agent"], row["version"], row["share"]] for row in shares]
        for session in (row["session"] for row in found["sessions"]):
            events = await client.events(session)
            calls = [event.seq for event in events if event.type == "reasoning_started"]
            found[f"events {session}"] = events
            found[f"transcript {session}"] = await client.transcript(session)
            found[f"requests {session}"] = [await model_call(store, session, events, seq) for seq in calls]
            found[f"branches {session}"] = await client.branches(session)
            found[f"view {session}"] = [await client.view(Runs(), session)]
    return json.loads(_FILE_DATA.sub(_digest, msgspec.json.encode(found)))


def _digest(data):
    """A large file is in many readings."""
    return hashlib.sha256(data[0]).hexdigest().encode()


def _in_full(value):
    """With its defaults. They are not stored, so a changed one would change an old definition's meaning."""
    if isinstance(value, msgspec.Struct):
        return {name: _in_full(each) for name, each in msgspec.structs.asdict(value).items()}
    return [*map(_in_full, value)] if isinstance(value, tuple) else value
