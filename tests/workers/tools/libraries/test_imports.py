import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, sys
from wakeline import Agent, local, tool
from wakeline.testing import ScriptedModel, call

{define}

async def main():
    agent = Agent("a", model=ScriptedModel([call("ping"), "Done."]), tools=[tool(ping, name="ping")])
    async with local([agent], "memory://", drain=0) as client:
        await (await client.send("a", "Go.", session="s")).result(30)
        print((await client.transcript("s"))[2].text)

asyncio.run(main())
libraries = {{"agents", "langchain", "langchain_core", "langgraph", "langsmith", "openai", "pydantic_ai"}}
print(*sorted(libraries & sys.modules.keys()))
"""


@pytest.mark.parametrize(
    ("define", "imported"),
    [
        ("def ping(): return 'pong'", ""),
        ("from agents import FunctionTool; ping = FunctionTool()", "agents"),
        (
            "import langchain_core.tools as lc; ping = lc.tool('ping', description='Ping.')(lambda: 'pong')",
            "langchain_core langsmith",
        ),
    ],
    ids=["none", "a module of the user's called agents", "one"],
)
def test_no_library_is_imported_unless_the_user_did(define, imported, tmp_path):
    (tmp_path / "agents.py").write_text("class FunctionTool:\n    def __call__(self): return 'pong'\n")
    (tmp_path / "app.py").write_text(PROGRAM.format(define=define))

    done = subprocess.run([sys.executable, tmp_path / "app.py"], capture_output=True, text=True, check=False)

    assert done.stdout.splitlines() == ["pong", imported], done.stderr
