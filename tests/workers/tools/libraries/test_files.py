"""Each library's documents become files."""

import agents
import pytest
from pydantic_ai import messages

from wakeline import File
from wakeline.workers.tools.libraries import langchain, openai_agents, pydantic_ai
from wakeline.workers.tools.libraries.content import FILE_LEFT_OUT

PDF, URL = "application/pdf", "https://example.com/a.pdf"
NAMED, LINKED = File(b"in", PDF, "a.pdf"), File(url=URL, media_type=PDF)


@pytest.mark.parametrize(
    ("library", "given", "wanted"),
    [
        (
            langchain,
            {"type": "file", "base64": "aW4=", "mime_type": PDF, "extras": {"filename": "a.pdf"}},
            NAMED,
        ),
        (langchain, {"type": "file", "url": URL, "mime_type": PDF}, LINKED),
        (langchain, {"type": "audio", "base64": "aW4=", "mime_type": "audio/wav"}, FILE_LEFT_OUT),
        (openai_agents, agents.ToolOutputFileContent(file_data="aW4=", filename="a.pdf"), NAMED),
        (openai_agents, agents.ToolOutputFileContent(file_data=f"data:{PDF};base64,aW4="), File(b"in", PDF)),
        (openai_agents, agents.ToolOutputFileContent(file_url=URL), LINKED),
        (pydantic_ai, messages.BinaryContent(b"in", media_type=PDF), File(b"in", PDF)),
        (pydantic_ai, messages.DocumentUrl(URL), LINKED),
    ],
)
def test_a_document_becomes_a_file(library, given, wanted):
    assert library._block(given) == wanted
