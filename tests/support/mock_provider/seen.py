"""A request that the mock received, readable in the same way for every protocol."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tests.support.mock_provider.items import turns_of

THOUGHTS = ("thinking", "redacted_thinking")


def parts_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def words_of(content):
    return "\n".join(part["text"] for part in parts_of(content) if part["type"] == "text")


@dataclass
class Seen:
    protocol: str
    url: str
    headers: Mapping[str, str]
    body: dict
    client_port: int
    refusal: str | None = None
    """Why the mock refused the request, if it broke a rule."""
    dropped: list = field(default_factory=list)
    """The paths of the stale thinking blocks that were dropped, as the request asked."""

    @property
    def messages(self):
        """The turns, without the instructions. Those of Responses are in the form of Messages."""
        return [message for message in self._turns() if message["role"] != "system"]

    @property
    def instructions(self):
        first = self._turns()[0]
        return words_of(first["content"] if first["role"] == "system" else self.body.get("system"))

    @property
    def prompts(self):
        """The words of each user turn that has any. Neighbouring prompts arrive as one turn."""
        said = [words_of(message["content"]) for message in self.messages if message["role"] == "user"]
        return [words for words in said if words]

    @property
    def results(self):
        """The words of every tool result."""
        if self.protocol == "openai":
            return [words_of(message["content"]) for message in self.messages if message["role"] == "tool"]
        return [words_of(part.get("content")) for part in self.parts if part["type"] == "tool_result"]

    @property
    def follows_results(self):
        last = self.messages[-1]
        return last["role"] == "tool" or parts_of(last["content"])[-1]["type"] == "tool_result"

    @property
    def tools(self):
        """Their names. A built-in tool that has none goes by its server's label or its type."""
        tools = [tool.get("function", tool) for tool in self.body.get("tools", ())]
        return [tool["name"] if "name" in tool else tool.get("server_label", tool["type"]) for tool in tools]

    @property
    def images(self):
        return self._parts_of_type("image", "image_url", "input_image")

    @property
    def files(self):
        return self._parts_of_type("document", "file", "input_file")

    def _parts_of_type(self, *types):
        results = [part for part in self.parts if part["type"] == "tool_result"]
        parts = self.parts + [inner for result in results for inner in parts_of(result.get("content"))]
        return [part for part in parts if part["type"] in types]

    @property
    def parts(self):
        return [part for message in self.messages for part in parts_of(message.get("content"))]

    def _turns(self):
        return turns_of(self.body) if self.protocol == "responses" else self.body["messages"]
