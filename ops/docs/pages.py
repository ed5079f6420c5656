"""Each generated file, and the function that gives its text."""

from pathlib import Path

from ops.docs import api, commands, events, metrics, routes, settings

FOLDER = Path(__file__).parents[2] / "docs/reference"
GENERATED = {
    "api.md": api.page,
    "commands.md": commands.page,
    "http.md": routes.page,
    "settings.md": settings.page,
    "metrics.md": metrics.page,
    "events.schema.json": events.schema_text,
}
