def first_error(error: BaseException) -> BaseException:
    """A task group wraps what its tasks raise, and groups may be nested."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
