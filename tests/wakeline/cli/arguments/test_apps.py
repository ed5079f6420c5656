import sys

import pytest

from wakeline import SetupError
from wakeline.cli.arguments.apps import load_app

AGENTS = """
from wakeline import Agent
one = Agent("one", model="openai:x")
same = one
more = [Agent(name, model="openai:x") for name in ("two", "three")]
nothing = []
def deps(): ...
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    before = set(sys.modules)
    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


def names(app):
    return [agent.name for agent in load_app(app).agents]


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        ("shop.py", ["one", "two", "three"]),
        ("shop", ["one", "two", "three"]),
        ("shop:one", ["one"]),
        ("./shop.py:more", ["two", "three"]),
    ],
)
def test_each_form_gives_its_agents_and_the_deps(write, app, expected):
    write("shop.py", AGENTS)
    assert names(app) == expected
    assert load_app(app).deps.__name__ == "deps"


@pytest.mark.parametrize("file", ["my-app.py", "json.py", "v1.2.py", "a b/app.py"])
def test_a_file_loads_whatever_its_name(write, file):
    write(file, AGENTS)
    assert names(f"{file}:one") == ["one"]


def test_a_file_can_import_its_neighbours_and_its_package(write):
    write("loose/neighbour.py", AGENTS)
    write("loose/main.py", "from neighbour import one")
    write("pack/__init__.py", "")
    write("pack/deps.py", AGENTS)
    write("pack/main.py", "from . import deps\nmore = deps.more")
    assert names("loose/main.py") == ["one"]
    assert names("pack/main.py") == ["two", "three"]
    assert load_app("pack.main").deps is None


@pytest.mark.parametrize("app", ["shop.py", "shop"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ndef broken(:", "shop.py, line 2: SyntaxError"),
        ("import json\n\njson.loads('{')", "shop.py, line 3: JSONDecodeError"),
        ("import sys\nsys.exit(0)", "shop.py, line 2: it called sys.exit(0)"),
        ("import no_such_library", "shop.py, line 1: ModuleNotFoundError: No module named 'no_such_library'"),
        ("from wakeline import Agent\nAgent('a', model='gpt')", "shop.py, line 2: unknown model 'gpt'"),
        ("import faulty", "faulty.py, line 2: ZeroDivisionError"),
        ("raise OSError('redis://u:hunter2@db')", "redis://u:***@db"),
        ("x = 1", "has no agent"),
    ],
)
def test_a_fault_is_told_with_its_file_and_line(write, app, text, expected):
    write("shop.py", text)
    write("faulty.py", "\n1 / 0")
    with pytest.raises(SetupError) as raised:
        load_app(app)
    assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        ("gone.py", "does not exist"),
        ("", "is not a .py file"),
        ("gone.deeper", "There is no module 'gone.deeper'"),
        ("shop:other", "Its agents are in: one, same, more."),
        ("shop:deps", "not an Agent or a list of Agents"),
        ("shop:nothing", "not an Agent or a list of Agents"),
    ],
)
def test_what_is_missing_is_named(write, app, expected):
    write("shop.py", AGENTS)
    with pytest.raises(SetupError) as raised:
        load_app(app)
    assert expected in str(raised.value)
