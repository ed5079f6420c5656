"""What the string `openai:NAME` stands for."""

from wakeline.workers.models.http.endpoint import Endpoint
from wakeline.workers.models.http.protocol import WireProtocol
from wakeline.workers.models.openai import OpenAIModel
from wakeline.workers.models.responses.model import Responses


class OpenAIByHost(OpenAIModel):
    """Responses on OpenAI's own hosts, and elsewhere Chat Completions, which more servers speak."""

    def _protocol(self, endpoint: Endpoint) -> WireProtocol:
        if f".{endpoint.host}".endswith(".api.openai.com"):
            return Responses(self._model, endpoint.host, self._extra_body)
        return super()._protocol(endpoint)
