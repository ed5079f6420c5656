"""OpenAI's Responses API."""

from wakeline.workers.models.responses.model import OpenAIResponsesModel

__all__ = ["OpenAIResponsesModel"]
