"""What other programs depend on: commands, variables, routes, streams, events and metrics."""

import asyncio
import json
import re
import typing
from pathlib import Path
from unittest import mock

import wakeline
from ops.docs.events import event_schema
from ops.docs.metrics import of_gateways, of_workers
from wakeline import Artifact, Failure, Limits, Result, Wait
from wakeline.cli.commands import make_app
from wakeline.cli.output import exit_codes
from wakeline.gateway import app
from wakeline.gateway.routes import openapi
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.failures import FailureKind
from wakeline.store.sessions.outbox import Address, DeletedOutcome, OutboxEntry
from wakeline.store.shared import results
from wakeline.store.shared import streams as outside
from wakeline.workers.background import dead_letters, delivery, entries


def commands():
    root, facts, choices = make_app(), {}, set()
    for title, command in _commands(root, "wakeline"):
        found = command.assemble_argument_collection(default_parameter=root.default_parameter)
        arguments = [each for each in found if each.show]
        facts[title] = [fact for each in arguments for fact in _argument(each)]
        facts[title].append(f"needs({', '.join(each.name for each in arguments if each.required)})")
        choices |= {f"{each.name}={choice}" for each in arguments for choice in each.get_choices() or ()}
    return facts | {"choices": sorted(choices)}


def _commands(command, title):
    if command.default_command:
        yield title, command
    for name in command:
        if not name.startswith("-"):
            yield from _commands(command[name], f"{title} {name}")


def _argument(argument):
    place = "" if argument.index is None else f"{argument.index + 1} "
    return [f"{place}{name}{'' if argument.is_flag() or place else '='}" for name in argument.names]


def settings():
    package = Path(wakeline.__file__).parent
    source = "".join(path.read_text() for path in {*package.glob("*.py"), *package.glob("*/**/*.py")})
    read = re.findall(r'\b(?:variable|settings\.number|_choice)\(\s*"(\w+)"', source)
    read += re.findall(r'"WAKELINE_(\w+)"', source)  # The store cannot import the workers' readers.
    return {
        "variables": sorted({f"WAKELINE_{name.upper()}" for name in (*read, *Limits.__struct_fields__)}),
        "exit codes": [
            f"{name.lower()} {code}" for name, code in vars(exit_codes).items() if type(code) is int
        ],
    }


def routes():
    described, facts = openapi._described(app._ROUTES), {}
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            given = [each for each in route.get("parameters", ()) if each["in"] != "path"]
            facts[f"{method.upper()} {path}"] = [
                f"named {route['operationId']}",
                *(f"{each['in']} {each['name']}: {_type(each['schema'])}" for each in given),
                f"needs({', '.join(each['name'] for each in given if each.get('required'))})",
                *_contents("body", route.get("requestBody", {})),
                *_answer(*min(route["responses"].items())),
            ]
    bodies = json.dumps(
        [each.get("requestBody") for one in described["paths"].values() for each in one.values()]
    )
    of_events = event_schema()["$defs"]
    for name, schema in described["components"]["schemas"].items():
        if name not in of_events:
            facts[name] = _fields(schema, is_input=f'/{name}"' in bodies)
    return facts


def _answer(status, answer):
    return _contents(status, answer) if "content" in answer else [status]


def _contents(title, part):
    return [
        f"{title} {_type(each.get('schema', {})) if media == 'application/json' else media}"
        for media, each in part.get("content", {}).items()
    ]


def events():
    """An event is an input too: an old one must still be read."""
    facts = {"failure kinds": list(typing.get_args(FailureKind))}
    for name, schema in event_schema()["$defs"].items():
        found = _fields(schema, is_input=True)
        if "seq" in schema["properties"]:
            name = schema["properties"]["type"]["enum"][0]
            common = [fact for fact in found if fact.partition(":")[0] in Event.__struct_fields__]
            assert facts.setdefault("every event", common) == common
            found = [fact for fact in found if fact not in common and not fact.startswith("type")]
        facts[name] = found
    return facts


def _fields(schema, is_input):
    facts = []
    for name, field in schema.get("properties", {}).items():
        default = f" = {json.dumps(field['default'])}" if field.get("default") else ""
        facts += [f"{name}={choice}" for choice in field.get("enum", ())] or [f"{name}: {_type(field)}"]
        facts += [f"{name}{default}"] * bool(default)
    implied = {"type", *(Event.__struct_fields__ if "seq" in schema["properties"] else ())}
    needed = sorted({*schema.get("required", ())} - implied)
    return facts + [f"needs({', '.join(needed)})"] * is_input


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        names = {*map(_type, choices)}
        return "Event" if "RunStarted" in names else "|".join(sorted(names))
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    if "items" in schema:
        return f"[{_type(schema['items'])}]"
    kind = schema.get("enum") or schema.get("format") or schema.get("type", "any")
    return "|".join(sorted(map(str, kind))) if isinstance(kind, list) else kind


def streams():
    facts = {
        f"prompts, op {op}": [*fields, f"needs({', '.join(entries._REQUIRED[op])})"]
        for op, fields in entries._FIELDS.items()
    }
    failure, services = Failure("runtime", "No."), mock.Mock()
    full = {"output": 1, "artifacts": (Artifact(),), "waiting_for": (Wait("signal", "c", name="n"),)}
    deleted = OutboxEntry(b"1-0", "s", [], DeletedOutcome(), b"")
    result = Result(session="s", run="r", status="failed", text="", failure=failure, files_withheld=1, **full)
    with (
        mock.patch.object(results, "post") as post,
        mock.patch.object(outside, "post_dead") as post_dead_entry,
        mock.patch.object(dead_letters, "log"),
    ):
        asyncio.run(delivery._post(services, Address("1-0", "", "k"), result, deleted))
        asyncio.run(dead_letters.post_dead_entry(services, "s", "1-0", failure, b"{}"))
    posted = post.call_args.args[2]
    return facts | {
        "results": [*posted, f"v={posted['v']}"],
        "results, usage": list(json.loads(posted["usage"])),
        "results, calls": list(json.loads(posted["calls"])[0]),
        "dead": list(post_dead_entry.call_args.args[1][::2]),
    }


def metrics():
    """A new label changes what a query selects, so a metric's labels are one fact."""
    return {
        f"wakeline_{each.name}": [f"{each.type}({', '.join(each.labels)})"]
        for each in (*of_workers(), *of_gateways())
    }
