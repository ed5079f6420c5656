"""`Fallback`: when one model fails, the next is asked. `kernel/model_calls/retries.py` makes the choice."""

from contextlib import AbstractAsyncContextManager

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.base import Connection, Model
from wakeline.workers.models.registry import ModelLike, model_from


class Fallback(Model):
    """A model that asks the next of its models when one fails. It goes by the first one's name.

    A failure that would be retried moves the call to the next model at once. Any other failure ends the run
    if it is the first model's, while a later model that fails in that way is skipped. When all have failed,
    the run waits for up to 30 s and starts again from the first.

    After three failures in a row on one worker, all workers ask that model last for 20 s, and then each tries
    it with one call. A model is also asked last while its account is paused after a 429.

    Args:
        *models: Two or more strings or model objects, of any providers. Each has its own price and limits.
    """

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
