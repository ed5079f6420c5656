"""Reads one `SKILL.md`. Published files are written for lenient clients, so a slip is only a warning."""

import os
import re
import textwrap
from pathlib import Path

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.agents.skills.skill import FolderSkill
from wakeline.workers.common.logs import log

MAX_FILE_CHARACTERS = 250_000

_MAX_NAME = 64
# Some files open with a licence in a comment.
_FRONT_MATTER = re.compile(r"\s*(?><!--.*?-->\s*)*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^([\w-]+)[^\S\n]*:(?!//)", re.MULTILINE)
# Quotes around all of a value. In `"this" or "that"`, the first pair closes early.
_QUOTED = re.compile(r"""^(["'])(?![^"']*\S\1[\s,])(.*)\1$""")


def is_skipped(folder: str) -> bool:
    return folder.startswith(".") or folder in ("node_modules", "__pycache__", "site-packages")


def read_capped(path: Path) -> str:
    """Read one character more than the limit, so that the caller can detect a file that is too long."""
    with path.open(encoding="utf-8-sig") as opened:
        return opened.read(MAX_FILE_CHARACTERS + 1)


def skill_from(path: Path) -> FolderSkill:
    """Raises a SetupError that names the file, if it cannot be a skill."""
    try:
        skill, slips = _parse(path, read_capped(path))
    except OSError as error:
        raise SetupError(f"{path}: It cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SetupError(f"{path}: It is not UTF-8 text. Save it as UTF-8.") from error
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None
    if slips:
        log.warning("%s: %s", path, " ".join(slips))
    return skill


def _parse(path: Path, text: str) -> tuple[FolderSkill, list[str]]:
    if len(text) > MAX_FILE_CHARACTERS:
        raise SetupError(f"It is over {MAX_FILE_CHARACTERS} characters. Move the detail to other files.")
    parts = _FRONT_MATTER.fullmatch(text)
    if parts is None:
        raise SetupError("It must start with `name:` and `description:` between two lines of `---`.")
    slips: list[str] = []
    try:
        fields = _yaml_fields(parts[1], slips)
    except ValueError as error:
        slips = [f"Its front matter is read line by line, since {error}."]
        fields = _fields_by_line(parts[1], slips)
    written, description, instructions = fields.get("name", ""), fields.get("description"), parts[2].strip()
    if not description:
        raise SetupError("Its front matter must have `description: TEXT`.")
    name = _label(written) or _label(Path(os.path.normpath(path)).parent.name)
    if name != written:
        cause = f"Its name {written[:100]!r} is not 1 to {_MAX_NAME} letters, digits, `-` and `_`"
        slips.append(f"{cause if written else 'It has no `name`'}, so it is named `{name}`.")
    if not instructions:
        slips.append("It has no instructions, so its description stands for them.")
    real = path.parent.resolve() / path.name
    return FolderSkill(
        name, description=description, instructions=instructions or description, path=real
    ), slips


def _label(text: str) -> str:
    """The text if it can name a skill, or else its words in the format's own style, as in `code-review`."""
    words = re.findall(r"[\w-]+", text)
    return (text if words == [text] else "-".join(re.findall(r"\w+", text.lower())))[:_MAX_NAME]


def _yaml_fields(front_matter: str, slips: list[str]) -> dict[str, str]:
    """The name and the description: other keys are not for the model. A ValueError says what is wrong."""
    import yaml

    try:
        # Nodes keep repeated keys, and leave a name such as `no` or `2024` as it was written.
        root = yaml.compose("\n" + front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        where = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ValueError(
            f"it is not valid YAML{where} (a value that holds `: `, or starts with a symbol, needs quotes)"
        ) from error
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("it is not a YAML mapping (a key's `:` needs a space after it)")
    fields = {}
    for node, value in root.value:
        if (key := str(node.value).lower()) in ("name", "description"):
            if key in fields or not isinstance(value, yaml.ScalarNode):
                raise ValueError(f"it should have `{key}: TEXT` once, with quotes around the text")
            fields[key] = str(value.value).strip()
            if key == "description" and not value.style:
                rest = front_matter[value.end_mark.index - 1 :]
                if re.match(r"\s*[ \t]#[^\s#]", rest):  # As in `issue #12`, which is hardly a comment.
                    raise ValueError("YAML would cut its description at ` #` (put the text in quotes)")
                if re.match(r"[ \t]+#", rest):
                    slips.append(
                        "Its description ends at ` #`, as a comment follows. Put the text in quotes."
                    )
    return fields


def _fields_by_line(front_matter: str, slips: list[str]) -> dict[str, str]:
    """Take each key alone, so that a slip in one spoils no other. Of a repeated key, the first counts."""
    _, *pieces = _KEY.split(re.sub(r"(?m)^#.*", "", textwrap.dedent(front_matter)))
    fields: dict[str, str] = {}
    for key, value in zip(map(str.lower, pieces[::2]), pieces[1::2], strict=True):
        try:
            fields = _yaml_fields(f"{key}: {value}", slips) | fields
        except ValueError:
            text = " ".join(re.sub(r"^\s*[|>][+-]?\s", "", value).split())
            fields.setdefault(key, _QUOTED.sub(r"\2", text))
    return fields
