"""`Fallback`: when one model fails, the next is asked. `kernel/model_calls/retries.py` makes the choice."""

from contextlib import AbstractAsyncContextManager

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.base import Connection, Model
from wakeline.workers.models.registry import ModelLike, model_from


class Fallback(Model):
    """Tries the models in order, moving on after a transient failure. Its name is the first model's."""

    def __init__(self, *models: ModelLike) -> None:
        if len(models) < 2:
            raise SetupError("`Fallback` takes two models or more, as in `Fallback(first, second)`.")
        self._models: list[Model] = [each for given in models for each in members_of(model_from(given))]
        self.name = self._models[0].name

    def __repr__(self) -> str:
        return f"Fallback({', '.join(map(repr, self._models))})"

    def _connect(self) -> AbstractAsyncContextManager[Connection]:
        return self._models[0]._connect()


def members_of(model: Model) -> list[Model]:
    return model._models if isinstance(model, Fallback) else [model]
