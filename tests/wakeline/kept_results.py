"""An agent whose tool's result is too long for the log, and a folder archive that goes away."""

import contextlib
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.support.waiting import logged, outcome
from wakeline import Agent, Limits, tool
from wakeline.testing import FunctionModel, call

PAGE = "<script>alert(1)</script>\x1b[2J naïve\n" * 1000
SMALL = Limits(max_tool_result_bytes=1000)


@tool(effect="read")
async def fetch() -> str:
    return PAGE


def _reply(request):
    last = request.messages[-1]
    return call("fetch") if last.role == "user" and last.text == "fetch" else f"Got {last.text[:8]}"


reader = Agent("reader", model=FunctionModel(_reply), tools=[fetch])


async def kept_name(client, session="s"):
    await outcome(client, "reader", "fetch", session=session)
    [result] = await logged(client, session, "tool_executed")
    return result.kept[0].name


@contextlib.contextmanager
def unmounted(folder_url):
    folder = Path(unquote(urlsplit(folder_url).path))
    [own] = folder.iterdir()
    aside = own.rename(folder.with_name("aside"))
    yield
    aside.rename(own)
