"""Splits a docstring into the tool's description and its parameters'.

Docstring parsers drop the text that they have no place for, such as a sentence after `Args:`. So here the
parameters' entries are taken out, and all else stays as it was written.
"""

import re
from collections.abc import Container

# A heading in Google's or NumPy's style, or else a line and those indented under it.
_HEADING = re.compile(r" *(?P<title>[A-Za-z][A-Za-z ]*?)(?::|(?P<underline> *\n *-{3,})) *(?:\n|\Z)")
_PARAGRAPH = re.compile(r"(?P<indent> *)(?P<first>.*)(?P<below>(?:(?:\n *)*\n(?P=indent) +\S.*)*)\n?")
_OF_PARAMETERS = re.compile(r"(keyword |other )?(args|arguments|parameters|params)", re.IGNORECASE)
_ENTRY = re.compile(r"(?:[-*] )?`?(?P<name>\w+)`? *(?:\(.*?\) *)?(?::(?P<text>.*)|$)")
# Sphinx's and Epydoc's style.
_TAGGED = re.compile(
    r"[:@](?P<tag>param|parameter|arg|argument|key|keyword|type) (?:[^:]* )?(?P<name>\w+):(?P<text>.*)"
)


def split_docstring(docstring: str, names: Container[str]) -> tuple[str, dict[str, str]]:
    """The text without the entries of the parameters in `names`, and what those entries say."""
    kept: list[str] = []
    descriptions: dict[str, str] = {}
    section, at = None, 0
    while at < len(docstring):
        heading, paragraph = _HEADING.match(docstring, at), _PARAGRAPH.match(docstring, at)
        assert paragraph
        entry = _TAGGED.match(paragraph["first"]) or (_ENTRY.match(paragraph["first"]) if section else None)
        if entry and entry["name"] in names:
            # In NumPy's style, the first of an entry's lines has the type.
            first = entry["text"] or ""
            if section and section["underline"] and (paragraph["below"] or " " not in first.strip()):
                first = ""
            if entry.groupdict().get("tag") != "type":
                descriptions[entry["name"]] = " ".join((first + paragraph["below"]).split())
            if section and section[0] in kept:
                kept.remove(section[0])
            piece = paragraph[0]
        elif heading:
            section = heading if _OF_PARAMETERS.fullmatch(heading["title"]) else None
            kept.append(piece := heading[0])
        else:
            kept.append(piece := paragraph[0] if section else "".join(paragraph[0].partition("\n")[:2]))
        at += len(piece)
    return re.sub(r"\n{3,}", "\n\n", "".join(kept)).strip(), descriptions
