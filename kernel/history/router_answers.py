"""Reads which option a router picked, from an answer as small models write it."""

import re
import unicodedata
from collections.abc import Iterable

NONE = "none"
_MAX_CHARACTERS = 4000
_THINKING = re.compile(r"<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_ECHO = re.compile(r"<conversation>.*?(</conversation>|\Z)", re.DOTALL)
_CLAUSE_END = re.compile(r"\n|[.!?,;:](?:\s|$)|\s[-\u2013\u2014(]")
_LABELLED = re.compile(r"\b(?:answer|choice|option|pick|label)\W{0,4}(?::|\bis\b)(.*)", re.IGNORECASE)
_DENIED = re.compile(r"\b(?:not|no|neither|nor|isn t|than|instead of)(?: (?:a|an|the|about|for|to|need))* $")


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text)


def spelling(text: str) -> str:
    """The words alone, so that case, quotes, markup and the choice of `_`, `-` or space do not count."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def picked_option(answer: str, options: Iterable[str]) -> str:
    """The option that the answer names. Empty for `none`, and where it is not clear which."""
    by_spelling = {spelling(option): option for option in options} | {NONE: ""}
    answer = _ECHO.sub("", without_thinking(answer)).strip()[:_MAX_CHARACTERS]
    named = _named(answer, by_spelling)
    if len(named) > 1:
        clauses = [spelling(clause) for clause in _CLAUSE_END.split(answer)]
        alone = {clause for clause in clauses if clause in by_spelling}
        labelled = _named(" ".join(_LABELLED.findall(answer)[-1:]), by_spelling)
        # Several options that each stand alone mean that the model repeated the list.
        named = labelled if len(labelled) == 1 else alone
    return by_spelling[named.pop()] if len(named) == 1 else ""


def _named(text: str, spellings: Iterable[str]) -> set[str]:
    # Longest first, so that `billing` is not found inside `billing dispute`.
    either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return {
        found[0]
        for words in map(spelling, _CLAUSE_END.split(text))
        for found in re.finditer(f"(?<![a-z0-9])(?:{either})(?![a-z0-9])", words)
        if not _DENIED.search(words[max(found.start() - 40, 0) : found.start()])
    }
