"""The rules that all protocols share. Where servers differ, the stricter one is followed."""

import re

from tests.support.mock_provider.seen import parts_of

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Broken(Exception):
    def __init__(self, complaint, status=400, code=None):
        super().__init__(complaint)
        self.status = status
        self.code = code


def require(condition, complaint, **details):
    if not condition:
        raise Broken(complaint, **details)


def check_request(seen):
    require(seen.body.get("model") and seen.body.get("stream") is True, "model and stream are required")
    require(seen.messages, "at least one message is required")
    require(seen.body.get("tools") != [], "tools must not be empty")
    require("tools" in seen.body or "tool_choice" not in seen.body, "tool_choice needs tools")
    require(len(set(seen.tools)) == len(seen.tools), "tool names must be unique")
    for name in seen.tools:
        require(NAME.fullmatch(name), f"illegal tool name {name!r}")
    require(seen.messages[0]["role"] == "user", "the first message must be the user's")
    for part in seen.files:
        _check_file(part)


def _check_file(part):
    if part["type"] == "document":
        source = part["source"]
        kinds = {"base64": "application/pdf", "text": "text/plain", "url": None}
        require(source.get("media_type") == kinds[source["type"]], "a document has the wrong media_type")
        require(source.get("url" if source["type"] == "url" else "data"), "a document has no content")
        require(0 < len(part.get("title", "-")) <= 500, "a title has 1 to 500 characters")
    elif part["type"] == "file" or "file_url" not in part:
        file = part.get("file", part)
        start = "data:application/pdf;base64," if part["type"] == "file" else "data:[^;]+;base64,"
        require(re.match(start, file["file_data"]), "file_data must be a data URL of a supported type")
        require("." in file.get("filename", ""), "file_data needs a filename with an extension")
    else:
        require(part.keys() <= {"type", "file_url", "detail"}, "file_url excludes filename and file_data")


def check_parts(content, allowed):
    require(parts_of(content), "content must not be empty")
    for part in parts_of(content):
        require(allowed is None or part["type"] in allowed, f"a {part['type']} block cannot be here")
        require(part["type"] != "text" or part["text"].strip(), "text must not be empty or white space")


def check_call(call_id, name, pattern, used):
    require(re.fullmatch(pattern, call_id), f"illegal call id {call_id!r}")
    require(call_id not in used, f"call id {call_id!r} is used twice")
    require(NAME.fullmatch(name), f"illegal tool name {name!r}")
    used.add(call_id)
