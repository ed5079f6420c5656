import ast
import inspect
import os
import subprocess
import sys

from wakeline import Agent

# With `--strict`, an ignore that is not needed is an error too.
PROGRAM = """
from typing import Annotated, Any, Literal, TypeVar, assert_type

from wakeline import Agent, Flow, ToolContext, ToolWait, tool, workflow

R = TypeVar("R")

class Foo: ...

@tool
def plain(ctx: ToolContext, number: int) -> Foo:
    return Foo()

@tool(effect="read")
async def later(number: int) -> list[int]:
    return [number]

@tool
async def waits(ctx: ToolContext) -> ToolWait:
    return ctx.wait_for("paid")

@workflow(name="child")
async def derived(flow: Flow, text: str) -> Foo:
    return await flow.call(plain, number=1)

@workflow
async def parent(flow: Flow) -> None:
    assert_type(await flow.call(plain, 1), Foo)
    assert_type(await flow.call(later, number=1), list[int])
    assert_type(await flow.call(waits), Any)
    await flow.call(later, number="one")  # type: ignore[call-overload]
    assert_type(await flow.run(derived, "text"), Foo)
    assert_type(await flow.run(Agent("a"), "text"), str)
    assert_type(await flow.run("elsewhere", "text"), Any)
    assert_type(await flow.map(lambda each: flow.call(plain, each), [1]), list[Foo])
    assert_type(await flow.map(flow.approval, ["Go?"], return_exceptions=True), list[bool | Exception])

def run(agent: Agent[R]) -> R:
    raise NotImplementedError

def check(maybe: type[Foo] | None, unknown: Any) -> list[Agent]:
    assert_type(Agent("a", model="m"), Agent[str])
    assert_type(Agent("a", output=None), Agent[str])
    assert_type(Agent("a", model="m", output=Foo), Agent[Foo])
    assert_type(Agent("a", output=list[Foo]), Agent[list[Foo]])
    assert_type(Agent("a", output=Foo | None), Agent[Any])
    assert_type(Agent("a", output=Literal["yes", "no"]), Agent[Any])
    assert_type(Agent("a", output=Annotated[int, "note"]), Agent[Any])
    assert_type(Agent("a", output=maybe), Agent[Any])
    assert_type(run(Agent("a", output=unknown)), Any)
    assert_type(run(derived), Foo)
    number: int = run(Agent("a"))  # type: ignore[assignment]
    Agent("a", max_steps="many")  # type: ignore[call-overload]
    Agent("a", output=Foo, modle="m")  # type: ignore[call-overload]
    mixed = [Agent("a"), Agent("b", output=Foo), derived]
    return mixed
"""


def test_type_checkers_know_the_values_of_agents_and_steps(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Only these modules are read, since the whole package would take half a minute.
    modules = ["agents.agent", "common.context", "tools.decorator", "workflows.flow", "workflows.workflow"]
    read = ",".join(
        ["wakeline", "wakeline.kernel.log.commands", *(f"wakeline.workers.{each}" for each in modules)]
    )
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nfollow_imports = skip\n[mypy-{read}]\nfollow_imports = silent\n"
    )
    root = inspect.getfile(sys.modules["wakeline"]).rpartition("/wakeline/")[0]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": root},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_overloads_have_the_keywords_of_the_real_signature():
    nodes = list(ast.walk(ast.parse(inspect.getsource(inspect.getmodule(Agent)))))
    [settings] = [each for each in nodes if getattr(each, "name", "") == "_Settings"]
    [real] = [each for each in nodes if getattr(each, "name", "") == "__init__" and not each.decorator_list]

    declared = {each.target.id: ast.unparse(each.annotation) for each in settings.body}
    assert declared | {"output": "Any"} == {
        each.arg: ast.unparse(each.annotation) for each in real.args.kwonlyargs
    }
