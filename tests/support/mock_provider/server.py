"""The mock's HTTP server, on a thread and an event loop of its own."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

from aiohttp import web

import wakeline
from tests.support.mock_provider import binding, rules
from tests.support.mock_provider.chat_rules import check_chat
from tests.support.mock_provider.chat_stream import chat_stream
from tests.support.mock_provider.issued import Issued
from tests.support.mock_provider.messages_rules import check_messages
from tests.support.mock_provider.messages_stream import messages_stream
from tests.support.mock_provider.responses_rules import check_responses
from tests.support.mock_provider.responses_stream import responses_stream
from tests.support.mock_provider.script import Answer, Gate, HttpError, Raw, spelled_out
from tests.support.mock_provider.seen import Seen
from tests.support.mock_provider.streams import error_body

PROTOCOLS = ("openai", "anthropic", "responses")
PREFIXES = {"openai": "openai-chat", "anthropic": "anthropic", "responses": "openai-responses"}
VENDORS = {"openai": "OPENAI", "anthropic": "ANTHROPIC", "responses": "OPENAI"}
PATHS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic", "/v1/responses": "responses"}
CHECKS = {"openai": check_chat, "anthropic": check_messages, "responses": check_responses}
STREAMS = {"openai": chat_stream, "anthropic": messages_stream, "responses": responses_stream}
TOO_MANY_PIXELS = "image dimensions exceed max allowed size: 8000 pixels"


class MockProvider:
    """`script` is a list with one step for each request, or a function from a `Seen` to a step.

    A request that breaks a rule is refused and uses up no step. Leaving the `with` block then fails the
    test, as it does when the script ran out or raised; clear `complaints` if that was the point.

    Two refusals are expected, and are no complaint. `refuse_images` refuses any image. `binds_thinking`
    refuses a Messages thinking block if the instructions, tools or messages before it have changed.
    """

    key = "mock-key-0123456789abcdef"

    def __init__(self, script=(), *, refuse_images=False, binds_thinking=False):
        self.script = script if callable(script) else list(script)
        self.refuse_images = refuse_images
        self.binds_thinking = binds_thinking
        self.requests = []
        self.complaints = []
        self._issued = Issued()

    def model(self, protocol="openai", name="mock", **settings):
        if protocol == "anthropic":
            return wakeline.AnthropicModel(name, **{"base_url": self.url, "api_key": self.key, **settings})
        kind = wakeline.OpenAIResponsesModel if protocol == "responses" else wakeline.OpenAIModel
        return kind(name, **{"base_url": f"{self.url}/v1", "api_key": self.key, **settings})

    @property
    def env(self):
        """The variables that point "openai:NAME" and "anthropic:NAME" here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": self.key,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": self.key,
        }

    def __enter__(self):
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{started.result(timeout=20)}"
        return self

    def __exit__(self, kind, error, traceback):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        if error is None:
            assert not self.complaints, self.complaints
        elif self.complaints:
            error.add_note(f"The mock provider complained: {self.complaints}")

    async def _serve(self, started):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=64 * 2**20)
        for path in PATHS:
            app.router.add_post(path, self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        started.set_result(runner.addresses[0][1])
        await self._stopping.wait()
        await runner.cleanup()

    async def _handle(self, request):
        protocol = PATHS[request.path]
        client_port = request.transport.get_extra_info("peername")[1]
        seen = Seen(protocol, str(request.url), request.headers, await request.json(), client_port)
        self.requests.append(seen)
        step = self._step_for(seen)
        if isinstance(step, HttpError):
            body = error_body(protocol, step.type, step.message, step.code)
            return web.json_response(body, status=step.status, headers=step.headers)
        if isinstance(step, Raw):
            chunks = [step.body] if isinstance(step.body, bytes) else step.body
            headers = {"content-type": step.content_type, **step.headers}
            response = web.StreamResponse(status=step.status, headers=headers)
        else:
            chunks = STREAMS[protocol](step, seen, self._issued)
            response = web.StreamResponse(headers={"content-type": "text/event-stream; charset=utf-8"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for chunk in chunks:
                await (chunk.hold() if isinstance(chunk, Gate) else response.write(chunk))
            if isinstance(step, Answer) and step.cut:
                request.transport.close()
        return response

    def _step_for(self, seen):
        try:
            rules.check_request(seen)
            CHECKS[seen.protocol](seen, self._issued)
            if self.refuse_images and seen.images:
                return HttpError(400, TOO_MANY_PIXELS, type="invalid_request_error")
            if self.binds_thinking and seen.protocol == "anthropic":
                stale = binding.stale_blocks(seen, self._issued)
                if stale and not binding.asks_to_drop(seen):
                    return HttpError(400, f"{stale[0]}: {binding.MISMATCH}", type="invalid_request_error")
                seen.dropped = stale
            rules.require(self.script, "the script has no step left")
            return spelled_out(self.script(seen) if callable(self.script) else self.script.pop(0))
        except Exception as error:
            broken = error if isinstance(error, rules.Broken) else rules.Broken(repr(error))
            seen.refusal = str(broken)
            self.complaints.append(seen.refusal)
            return HttpError(broken.status, seen.refusal, type="invalid_request_error", code=broken.code)
