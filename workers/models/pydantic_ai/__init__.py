"""All other providers, through Pydantic AI. Only `model.py` can be imported without that library."""

from wakeline.workers.models.pydantic_ai.model import LibraryModel, PydanticAIModel, is_library_model

__all__ = ["LibraryModel", "PydanticAIModel", "is_library_model"]
