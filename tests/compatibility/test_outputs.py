"""`--json` fields, stream frames and HTTP errors, against what the released code gave.

Run as a module, it records what today's code adds. With `--released`, it probes the release again.
"""

import json
import secrets
import sys
import tempfile
from pathlib import Path

import pytest

from tests.compatibility import outside_names
from tests.compatibility.released import CURRENT, released
from tests.compatibility.test_surface import complaint, facts_in, written
from tests.support.servers import RedisServer, free_port

RELEASED = Path(__file__).with_name("outputs-released.txt")
ADDED = Path(__file__).with_name("outputs-added.txt")
_BROKEN = """These are public, and are gone or changed. Users' programs depend on them, and every later
release promises to keep them working (docs/reference/compatibility.md). Keep the old beside the new."""
_NEW = """These are new, and public for good once released. Hide what need not be, then record the rest:
.venv/bin/python -m tests.compatibility.test_outputs"""


def probed(code):
    """The facts by owner. The second gateway has no token, and a planted bug."""
    namespace, token, ports = "probe", secrets.token_hex(16), (free_port(), free_port())
    with RedisServer() as server, tempfile.TemporaryDirectory() as folder:

        def serve(module, port, env=None):
            flags = ("--url", server.url, "--namespace", namespace, "--port", port)
            return code.start(module, "serve", *flags, log=Path(folder, f"{port}.log"), env=env)

        settings = {"WAKELINE_TOKEN": token, "WAKELINE_MAX_PROMPT_BYTES": "10000"}
        with (
            serve("wakeline", ports[0], settings) as gateway,
            serve("tests.compatibility.probe.faulty", ports[1]) as faulty,
        ):
            addresses = [f"http://127.0.0.1:{port}" for port in ports]
            done = code.attempt("tests.compatibility.probe", server.url, namespace, token, *addresses, folder)
            assert done.returncode == 0, f"{gateway.log}\n{faulty.log}\n{done.stderr}"
    return json.loads(done.stdout)


def recorded():
    return facts_in(RELEASED.read_text()) | facts_in(ADDED.read_text())


@pytest.fixture(scope="module")
def today():
    return facts_in(written(probed(CURRENT)))


def test_no_output_is_gone_or_changed(today):
    if gone := recorded() - today:
        pytest.fail(complaint(_BROKEN, gone), pytrace=False)


def test_all_outputs_are_recorded(today):
    if new := today - recorded():
        pytest.fail(complaint(_NEW, new), pytrace=False)


def test_every_command_with_json_is_probed():
    commands = outside_names.commands()
    with_json = {title.removeprefix("wakeline ") for title in commands if "--json" in commands[title]}
    owners = {fact.partition(" ::")[0].partition(",")[0] for fact in recorded()}

    assert {owner.removeprefix("json ") for owner in owners if owner.startswith("json ")} == with_json, (
        "Run the command in probe/commands.py, and record its fields."
    )


def record_additions():
    owners = probed(CURRENT)
    if gone := recorded() - facts_in(written(owners)):
        sys.exit(complaint(_BROKEN, gone))
    old = facts_in(RELEASED.read_text())
    new = {owner: [fact for fact in owners[owner] if f"{owner} :: {fact}" not in old] for owner in owners}
    new = {owner: facts for owner, facts in new.items() if facts}
    ADDED.write_text(written(new) if new else "")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            record_additions()
        case ["--released"]:
            RELEASED.write_text(written(probed(released())))
        case _:
            sys.exit(__doc__)
