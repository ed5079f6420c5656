"""What an adapter makes of another library's tool, and how it refuses one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wakeline.kernel.types.errors import SetupError


class Adapted(NamedTuple):
    """`function` is plain or async, and takes `(ctx, /, **arguments)`. `wrapped` is the user's own callable.

    `options` has `name`, `description`, `parameters`, and those other options that the object asks for.
    """

    function: Callable[..., Any]
    options: dict[str, Any]
    wrapped: Callable[..., Any] | None


def unsupported(value: object, problem: str) -> SetupError:
    name = getattr(value, "name", None)
    kind = (value if isinstance(value, type) else type(value)).__name__
    return SetupError(f"`{name}` ({kind}) {problem}" if isinstance(name, str) else f"`{kind}` {problem}")
