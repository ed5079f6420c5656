"""Files on their way to a provider, and what happens when it cannot take one."""

import base64
from types import SimpleNamespace

import pytest
from pydantic_ai import messages as ai
from pydantic_ai.models.function import FunctionModel as LibraryFunction

from tests.support.mock_provider import PROTOCOLS, Call, HttpError, MockProvider, sdk_types
from tests.support.models import calling, echo
from tests.support.waiting import entries, logged, outcome
from tests.workers.agents.test_compaction import history
from tests.workers.models.aids import ADD, PICTURE, ask, assistant, failure_of, result, results, user
from wakeline import Agent, Artifact, File, Image, Limits, Refused, Result, Text, ToolUse, ask_user, tool
from wakeline.kernel.history.token_estimates import block_tokens
from wakeline.kernel.run.result_size import cut
from wakeline.testing import call
from wakeline.workers.background.session_messages import of_result

PDF = File(b"%PDF-1.4 total: 24", "application/pdf", name="bill.pdf")
ENCODED = base64.b64encode(PDF.data).decode()
INLINE = {"filename": "bill.pdf", "file_data": f"data:application/pdf;base64,{ENCODED}"}
LINKED = File(url="https://example.com/a.pdf", media_type="application/pdf")
ZIP = File(b"PK\x03\x04", "application/zip", name="all\n.zip")
FORMS = {
    "anthropic": {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": ENCODED},
        "title": "bill.pdf",
    },
    "openai": {"type": "file", "file": INLINE},
    "responses": {"type": "input_file", **INLINE},
}
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def provider():
    with MockProvider(lambda seen: "Fine.") as provider:
        yield provider


@each_protocol
async def test_each_protocol_gets_its_own_form(provider, protocol):
    table = File("café,7".encode("latin-1"), "text/csv; charset=latin-1", name="t.csv")
    await ask(
        provider.model(protocol),
        user("Read", PDF, table, File(PICTURE.data, "image/png"), LINKED, ZIP),
        assistant(ToolUse("add", call="c"), ToolUse("add", call="d")),
        results(result("c", "Broken", PDF, outcome="error"), result("d", PDF, ZIP)),
        tools=(ADD,),
    )

    [seen] = provider.requests
    sdk_types.validate(protocol, seen.body)
    sent = [{name: each[name] for name in each if name != "cache_control"} for each in seen.files]
    assert (sent.count(FORMS[protocol]), len(seen.images)) == (3, 1)
    assert "café,7" in str(seen.body)
    assert (LINKED.url in str(sent)) == (protocol != "openai")
    assert str(seen.body).count("this model cannot take it") == 2 + (protocol == "openai")


@pytest.mark.parametrize("file", [LINKED, File(b"\xff\xfe", "text/plain"), File(b"II*", "image/tiff")])
async def test_a_new_file_with_no_form_is_not_sent(provider, file):
    failure = await failure_of(provider.model("openai"), user("Read", file))
    assert (failure.kind, file.media_type in failure.message) == ("provider_permanent", True)
    assert provider.requests == []


async def test_a_pdf_that_was_stored_as_an_image_is_read(provider):
    await ask(provider.model("anthropic"), user("Read", Image(PDF.data, "application/pdf")))
    assert (len(provider.requests[0].files), provider.requests[0].images) == (1, [])


@each_protocol
async def test_a_file_with_no_form_fails_its_own_run_and_no_other(serve, client, provider, protocol):
    await serve(Agent("a", model=provider.model(protocol)))
    failed = await outcome(client, "a", ["Read", ZIP], session="s")
    assert failed.failure.kind == "provider_permanent"
    assert "cannot take the file 'all\\n.zip' (application/zip, 4 bytes)" in failed.failure.message

    assert (await outcome(client, "a", ["And these?", PDF, PICTURE], session="s")).text == "Fine."
    [seen] = provider.requests
    assert (len(seen.files), len(seen.images), ".zip" in str(seen.body)) == (1, 1, True)
    assert (await client.transcript("s"))[0].blocks[1] == ZIP


@pytest.mark.parametrize(
    "error", [HttpError(400, "The PDF is not valid."), HttpError(400, "No."), HttpError(413)]
)
async def test_no_repair_drops_the_runs_own_file(serve, client, provider, error):
    provider.script = lambda seen: error if seen.files else "Fine."
    await client.create("s", history=history(4))
    await serve(Agent("a", model=provider.model("anthropic")))

    assert (await outcome(client, "a", [PDF, PDF], session="s")).status == "failed"
    assert (await outcome(client, "a", "Hello?", session="s")).text == "Fine."


async def test_a_tools_file_that_is_refused_gives_way_to_a_note(serve, client, provider):
    @tool(effect="read")
    async def fetch():
        return {"bill": PDF}

    def script(seen):
        if seen.files:
            return HttpError(400, "The PDF is not valid.")
        return "Fine." if seen.results else Call("fetch")

    provider.script = script
    await serve(Agent("a", model=provider.model("anthropic"), tools=[fetch]))

    assert (await outcome(client, "a", "Go", session="s")).text == "Fine."
    assert "[File 1 after this text]" in provider.requests[-1].results[0]
    assert "The file 'bill.pdf'" in provider.requests[-1].results[0]
    assert len(await logged(client, "s", "image_withheld")) == 1


async def test_a_pydantic_ai_model_gets_the_librarys_types_and_may_refuse_them(serve, client):
    seen = []

    def reply(messages, info):
        seen[:] = messages[-1].parts[-1].content
        if any(getattr(each, "media_type", "") == ZIP.media_type for each in seen):
            raise RuntimeError("Unsupported binary content type")
        return ai.ModelResponse([ai.TextPart("Fine.")])

    await serve(Agent("a", model=LibraryFunction(reply)))
    assert "application/zip" in (await outcome(client, "a", [ZIP], session="s")).failure.message
    assert (await outcome(client, "a", [PDF, LINKED], session="s")).text == "Fine."
    assert [type(each) for each in seen] == [str, ai.BinaryContent, ai.DocumentUrl]
    assert (seen[1].data, seen[2].url) == (PDF.data, LINKED.url)


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (Image(PDF.data, "application/pdf"), "as a File"),
        (Image(url=INLINE["file_data"]), "as a File"),
        (File(PDF.data, "pdf"), "application/pdf"),
        (PDF.replace(name="x" * 2000), "`name`"),
        ({"type": "file", "data": ENCODED}, "needs a `media_type`"),
        (PDF.replace(data=bytes(9 << 20)), "max_prompt_bytes"),
    ],
)
async def test_a_bad_attachment_is_refused(client, block, words):
    with pytest.raises(Refused, match=words):
        await client.send("a", ["Read", block])


def test_text_is_not_taken_for_base64():
    with pytest.raises(TypeError, match="is bytes"):
        File("text", "text/plain")


async def test_files_come_by_history_answer_and_stream_and_stay_in_a_fork(serve, client, raw, namespace):
    await serve(
        Agent("a", model=calling(call("ask_user", question="?")), tools=[ask_user]), Agent("b", model=echo())
    )
    said = [{"role": "user", "content": [FORMS["openai"]]}, {"role": "assistant", "content": "Seen."}]
    await client.create("s", history=said)
    waiting = await outcome(client, "a", "Go", session="s")
    await client.answer("s", waiting.waiting_for[0].call, PDF)
    blocks = f'[{{"type": "file", "data": "{ENCODED}", "media_type": "application/pdf", "name": "bill.pdf"}}]'
    entry = {"agent": "b", "text": "Read", "session": "s", "blocks": blocks, "reply_to": "r"}
    await raw.xadd(f"{namespace}:prompts", entry)
    await entries(raw, f"{namespace}:results:r", 1)
    await client.fork("s", to="t")

    messages = await client.transcript("t")
    assert messages[0].blocks == messages[4].blocks[0].content == (PDF,)
    assert messages[-2].blocks == (Text("Read"), PDF)


def test_a_document_counts_by_its_pages_and_text_by_its_bytes():
    scan = File(b"/Type /Pages /Type /Page /Type/Page " + bytes(5_000_000), "application/pdf")
    counts = [block_tokens([each]) for each in (scan, PDF, LINKED, File(b"word" * 50, "text/plain"))]
    assert counts == [4000, 2000, 2000, 50]


def test_a_file_past_a_results_limit_is_left_out_whole():
    *kept, note = cut((PDF, PDF.replace(data=bytes(2000))), 1000)
    assert (kept, "Files or images that did not fit" in note.text) == ([PDF], True)


def test_a_delegates_document_reaches_its_parent_as_a_file():
    made = Artifact(PDF.name, PDF.media_type, data=PDF.data)
    ended = Result(session="c", run="r", status="succeeded", text="Done.", artifacts=(made,))
    address = SimpleNamespace(parent="s", call="c", is_step=False)
    assert of_result(SimpleNamespace(limits=Limits()), address, ended).command.content[-1] == PDF


async def test_a_refusal_that_names_nothing_costs_the_file_and_not_the_conversation(serve, client):
    with MockProvider(
        lambda seen: HttpError(400, "unsupported content[].type") if seen.files else "Fine."
    ) as provider:
        await serve(Agent("a", model=provider.model("openai")))
        await outcome(client, "a", "a fact", session="s")
        assert "'bill.pdf'" in (await outcome(client, "a", ["Read", PDF], session="s")).failure.message
        assert (await outcome(client, "a", "Hello", session="s")).files_withheld == 1
    assert [each.type for each in await logged(client, "s", "context_compacted", "image_withheld")] == [
        "image_withheld"
    ]


async def test_a_result_says_that_its_image_was_not_seen(serve, client, raw, namespace):
    with MockProvider(lambda seen: HttpError(400, "Invalid image.") if seen.images else "Fine.") as provider:
        await serve(Agent("a", model=provider.model("openai")))
        assert (await outcome(client, "a", ["Look", PICTURE], session="s", reply_to="r")).files_withheld == 1
        assert (await outcome(client, "a", "Hello", session="s")).files_withheld == 0
    assert [each["files_withheld"] for each in await entries(raw, f"{namespace}:results:r", 1)] == ["1"]


@pytest.mark.parametrize("kind", ["application/octet-stream", "jpg"])
async def test_a_loosely_labelled_picture_is_still_an_image(client, kind):
    url = f"data:{kind};base64,{base64.b64encode(PICTURE.data).decode()}"
    await client.create(
        "s", history=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    )
    [image] = (await client.transcript("s"))[0].blocks
    assert image == Image(PICTURE.data, kind)
    assert (await client.send("a", image)).id
