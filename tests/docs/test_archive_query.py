from collections import Counter

import duckdb

from tests.docs.pages import blocks
from tests.support.archive import archived, picture, segments_in
from tests.support.models import calling
from tests.support.s3 import overwrite_object, read_object
from tests.support.waiting import logged, outcome
from wakeline import Agent, ToolError, ToolUse, tool


@tool(effect="read")
def look_up() -> str:
    return "x" * 100_000


@tool
def refund() -> str:
    raise ToolError("No such order.")


async def test_the_manuals_query_counts_outcomes(serve, client, store, folder_url, tmp_path, monkeypatch):
    agent = Agent("desk", model=calling(ToolUse("look_up"), ToolUse("refund")), tools=[look_up, refund])
    await serve(agent, archive=folder_url)
    for session in ("first", "second", "first"):
        await outcome(client, agent, ["help", picture()], session=session)
        await archived(store, session)
    path = segments_in(folder_url)[0]
    overwrite_object(folder_url, path.replace(".jsonl", "-unfinished.jsonl"), read_object(folder_url, path))

    [query] = blocks("docs/operations/archive.md", "sql")
    monkeypatch.chdir(tmp_path)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        rows = database.sql(query.content).fetchall()

    events = [
        each for session in ("first", "second") for each in await logged(client, session, "tool_executed")
    ]
    wanted = Counter((each.at.date(), each.tool, each.outcome) for each in events)
    assert rows == sorted((*key, count) for key, count in wanted.items())
    assert {(tool, outcome) for _, tool, outcome, _ in rows} == {("look_up", "ok"), ("refund", "error")}
