import pytest

from wakeline import tool

BOTH = {"cents": "How much, in cents.", "note": "Why."}
CASES = {
    "a sentence after Args": (
        "Pay.\n\nArgs:\n    cents: How much,\n        in cents.\n    note (str): Why.\n\nAsk first.",
        "Pay.\n\nAsk first.",
    ),
    "with no blank line": (
        "Pay.\nArgs:\n    cents (int):\n        How much, in cents.\n    note: Why.\nAsk first.",
        "Pay.\nAsk first.",
    ),
    "inside Args": (
        "Pay.\n\nArgs:\n    ctx: Hidden.\n    cents: How much, in cents.\n    Ask first.\n    note: Why.",
        "Pay.\n\n    Ask first.",
    ),
    "other sections": (
        "Pay.\n\nArgs:\n  cents: How much, in cents.\n  note: Why.\n\n"
        "Returns:\n  cents: Paid.\n\nNote:\n  Once.",
        "Pay.\n\nReturns:\n  cents: Paid.\n\nNote:\n  Once.",
    ),
    "a list": ("Pay.\n\nParameters:\n- cents: How much, in cents.\n- `note`: Why.\n\nOnce.", "Pay.\n\nOnce."),
    "NumPy": (
        "Pay.\n\nParameters\n----------\ncents : int\n    How much,\n\n    in cents.\nnote\n    Why.\n\n"
        "Ask first.\n\nNotes\n-----\nnote : once.",
        "Pay.\n\nAsk first.\n\nNotes\n-----\nnote : once.",
    ),
    "NumPy on one line": ("Pay.\n\nParameters\n---\ncents: How much, in cents.\nnote : str\n  Why.", "Pay."),
    "Sphinx": (
        "Pay.\n\n:param int cents: How much,\n  in cents.\n:type cents: int\n:param note: Why.\n\n"
        "Ask first.\n\n:returns: A receipt.",
        "Pay.\n\nAsk first.\n\n:returns: A receipt.",
    ),
    "Epydoc": (
        "Pay.\n\n@param cents: How much, in cents.\n@param note: Why.\n@note: Once.",
        "Pay.\n\n@note: Once.",
    ),
}


def documented(docstring):
    def pay(ctx, cents: int, note: str = ""): ...

    pay.__doc__ = docstring
    spec = tool(pay)._spec
    described = spec.parameters["properties"].items()
    return spec.description, {name: each["description"] for name, each in described if "description" in each}


@pytest.mark.parametrize(("docstring", "description"), CASES.values(), ids=CASES)
def test_the_model_reads_every_sentence_once(docstring, description):
    assert documented(docstring) == (description, BOTH)


@pytest.mark.parametrize(
    "docstring",
    ["Pay.\n\ncents: not in a section.", "Pay.\n\nArgs:\n    euros: Not a parameter.", "Args: none"],
)
def test_what_describes_no_parameter_stays(docstring):
    assert documented(docstring) == (docstring, {})
