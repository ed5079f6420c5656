"""The manual's memory across sessions, and its workspace for each session, do what their pages say."""

from tests.docs.pages import blocks
from tests.support.servers import need_real_server
from tests.support.waiting import outcome
from wakeline import Agent
from wakeline.testing import FunctionModel, call


def recipe(page, url):
    names = {"__name__": "manual"}
    exec(
        blocks(f"docs/coming-from/{page}", "python")[-1].content.replace("redis://localhost:6379", url), names
    )
    return names


async def test_a_note_reaches_the_same_users_other_sessions_only(serve, client, url, namespace):
    need_real_server()
    names = recipe("langgraph.md", url)

    def reply(request):
        return (
            call("remember", fact="Likes oolong.")
            if request.messages[-1].text == "Note"
            else request.instructions
        )

    async def ask(text, user):
        return (await outcome(client, "a", text, context={"user": f"{namespace}-{user}"})).text

    await serve(
        Agent("a", model=FunctionModel(reply), instructions=names["instructions"], tools=[names["remember"]])
    )
    async with names["notes"]:
        await ask("Note", "ann")
        assert "Likes oolong." in await ask("Hello", "ann")
        assert "Likes oolong." not in await ask("Hello", "bo")


async def test_files_stay_in_their_sessions_folder(serve, client, url, tmp_path):
    names, root = recipe("pydantic-ai.md", url), tmp_path / "workspaces"
    root.mkdir()

    def reply(request):
        last = request.messages[-1]
        if last.role == "tool":
            return last.text or "Done."
        name, _, text = last.text.partition("=")
        return call("write_file", name=name, text=text) if text else call("read_file", name=name)

    async def ask(text, session):
        return (await outcome(client, "a", text, session=session)).text

    await serve(
        Agent("a", model=FunctionModel(reply), tools=[names["write_file"], names["read_file"]]),
        deps=str(root),
    )
    await ask("plan.txt=Tea", "../ann")

    assert await ask("plan.txt", "../ann") == "Tea"
    assert "FileNotFoundError" in await ask("plan.txt", "bo")
    assert "plain file name" in await ask("../plan.txt=Tea", "bo")
    assert [path.parents[1] for path in tmp_path.rglob("plan.txt")] == [root]
