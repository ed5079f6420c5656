"""A record, for a person to read."""

from itertools import pairwise

from tests.simulation.workflows.programs import generate
from wakeline.cli.output.render import details


def trace_of(record):
    """What each process did and each log holds, in the order of time."""
    lines = list(record.trace)
    for session, log in record.logs.items():
        lines += [
            (record.time_of(event.at), "", f"  {session} {_line(event)}")
            for event in log
            if event.type != "commit"
        ]
        lines += [
            (record.time_of(event.at), "", f"  {session} runs {generate(record.seed, prompt.blocks[0].text)}")
            for prompt, event in pairwise(log)
            if (prompt.type, getattr(event, "agent", None)) == ("user_message", "program")
        ]
    lines.sort(key=lambda line: line[0])
    return "\n".join(f"{at:7.3f} {who:9} {text}" for at, who, text in lines)


def _line(event):
    branch = event.branch or (event.adopted_from and f"from {event.adopted_from}")
    parts = (
        str(event.seq),
        branch and f"[{branch}]",
        event.type,
        getattr(event, "call", None),
        getattr(event, "step", None) if event.type == "step_scheduled" else None,
        details(event),
    )
    return " ".join(filter(None, parts))
