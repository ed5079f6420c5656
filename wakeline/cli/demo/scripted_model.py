"""The demo's stand-in for a model. It picks tools by keyword, and answers from what they returned."""

import asyncio
import re
from collections.abc import AsyncIterator

from wakeline import ModelRequest, ToolUse
from wakeline.testing import FunctionModel, call

_WORD_SECONDS = 0.035
_GREETING = (
    "Hello! I look after this shop's orders. I can tell you where one is,\n"
    "or pay it back. Ask me about order 7 or order 8."
)


async def _reply(request: ModelRequest) -> AsyncIterator[str | ToolUse]:
    last = request.messages[-1]
    if last.role == "tool":
        answer = _from_results(last.text)
    elif "voucher" in last.text.lower():
        dollars = re.search(r"\$([0-9]{1,9})", last.text)
        about = re.search(r"order ([0-9]{1,9})", last.text.lower())
        if dollars and about:
            yield call("give_voucher", order=int(about[1]), dollars=int(dollars[1]))
            return
        answer = "Name the order and the sum, like this: a $20 voucher for order 8."
    elif orders := re.findall(r"\b[0-9]{1,9}\b", last.text):
        for order in orders:
            yield call("refund" if "refund" in last.text.lower() else "find_order", order=int(order))
        return
    else:
        answer = _GREETING
    for word in re.findall(r"\S+\s*", answer):
        await asyncio.sleep(_WORD_SECONDS)
        yield word


def _from_results(results: str) -> str:
    if "denied" in results:
        return "Sorry, my manager has not approved that."
    if "need a manager" in results:
        return "Sorry, I cannot refund that much myself. Please ask a manager."
    if results.startswith("Paid"):
        return f"Done. I {results[0].lower()}{results[1:]}"
    return results


scripted_model = FunctionModel(_reply, name="scripted")
