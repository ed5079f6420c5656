import ast
import inspect
import os
import subprocess
import sys

from wakeline import Agent

# With `--strict`, an ignore that is not needed is an error too.
PROGRAM = """
from typing import Annotated, Any, Generic, Literal, TypeVar, assert_type

from wakeline.workers.agents.agent import Agent

I = TypeVar("I")
R = TypeVar("R")

class Foo: ...

class Derived(Agent[R], Generic[I, R]):
    def __init__(self, name: str) -> None:
        super().__init__(name)

def run(agent: Agent[R]) -> R:
    raise NotImplementedError

def check(derived: Derived[str, Foo], maybe: type[Foo] | None, unknown: Any) -> list[Agent]:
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


def test_type_checkers_know_an_agents_output(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Only the class's own module is read, since the whole package would take half a minute.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\n[mypy-wakeline.workers.agents.agent]\nfollow_imports = silent\n"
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
