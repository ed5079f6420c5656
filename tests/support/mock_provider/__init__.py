"""A loopback server that speaks Chat Completions, Messages and Responses, and refuses what the real ones do.

with MockProvider([Call("add", {"a": 1, "b": 2}), "It is 3."]) as provider:
    agent = Agent("sums", model=provider.model("anthropic"), tools=[add])
    ...
    assert provider.requests[1].results == ["3"]
"""

from tests.support.mock_provider.script import Answer, Call, Gate, HttpError, Raw
from tests.support.mock_provider.seen import Seen
from tests.support.mock_provider.server import PREFIXES, PROTOCOLS, VENDORS, MockProvider

__all__ = [
    "PREFIXES",
    "PROTOCOLS",
    "VENDORS",
    "Answer",
    "Call",
    "Gate",
    "HttpError",
    "MockProvider",
    "Raw",
    "Seen",
]
