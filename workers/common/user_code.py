"""What a user's tool, hook or model may raise without taking the worker's other sessions down."""

# Libraries call `sys.exit` and let their own tasks' `CancelledError` escape, and `pytest.fail` raises no
# `Exception`. Ctrl-C does not come this way: `asyncio.run` and the `worker` command turn it into a
# cancellation or a drain.
USER_FAULTS = BaseException


def is_closing(error: BaseException) -> bool:
    """Whether Python is closing the coroutine, which must then not go on."""
    return isinstance(error, GeneratorExit)
