"""Every other provider, through one call of Pydantic AI. Only `model.py` may be imported without it."""

from wakeline.workers.models.pydantic_ai.model import LibraryModel, PydanticAIModel, is_library_model

__all__ = ["LibraryModel", "PydanticAIModel", "is_library_model"]
