"""The options that describe a prompt, and their parsers."""

import math
import sys
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import msgspec
from cyclopts import CycloptsError, Group, Parameter

from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import OnBusy
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common import settings

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _check_seconds(_: object, seconds: float | None) -> None:
    if seconds is not None and not 0 <= seconds < math.inf:
        raise ValueError("Give a number of seconds, 0 or more.")


AgentName: TypeAlias = Annotated[str, Parameter(help="The agent's name.")]
ChosenSession: TypeAlias = Annotated[
    str | None, Parameter(allow_leading_hyphen=True, help="The session to continue. Default: a new one.")
]
Key: TypeAlias = Annotated[
    str | None,
    Parameter(
        allow_leading_hyphen=True, help="An idempotency key. A resend with the same key gives the first run."
    ),
]
Context: TypeAlias = Annotated[
    str | None, Parameter(help="A JSON object for tools and hooks. The model does not see it.")
]
IfBusy: TypeAlias = Annotated[
    OnBusy,
    Parameter(
        help="If the session has a run: wait behind it, pass it this text, cancel it, or refuse the prompt."
    ),
]
Deadline: TypeAlias = Annotated[
    str | None,
    Parameter(
        help="Fail the run if it has not ended by then: an RFC 3339 time, or a duration like 2h, which "
        "counts from now or from --at."
    ),
]
At: TypeAlias = Annotated[
    str | None,
    Parameter(
        help="Delay the prompt for a duration like 2h, or until an RFC 3339 time with its zone. The "
        "command returns once the prompt is stored, so it takes no --variant and no --timeout above 0."
    ),
]
ReplyTo: TypeAlias = Annotated[
    str | None, Parameter(help="Also post the results to the stream results:NAME, and to its webhook.")
]
Tenant: TypeAlias = Annotated[
    str | None, Parameter(help="Whose prompt it is. Tenants share the workers' slots equally.")
]
Priority: TypeAlias = Annotated[
    int | None, Parameter(help="Among the tenant's waiting sessions, a higher one goes first. Default: 0.")
]
Timeout: TypeAlias = Annotated[
    float | None,
    Parameter(
        validator=_check_seconds,
        help="Stop waiting after this many seconds, or with 0 at once. The run goes on.",
    ),
]
Attachments: TypeAlias = Annotated[
    list[str] | None,
    Parameter(
        json_list=False,
        help="Send the file at this path after the text. Repeat it for each. Its type comes from its "
        "extension: PNG, JPEG, GIF and WebP go as images, and other UTF-8 content goes as plain text.",
    ),
]
Variants: TypeAlias = Annotated[
    list[str] | None,
    Parameter(
        json_list=False,
        help="Try a variant: a JSON object that may hold model, instructions and temperature. "
        "Repeat it for each. The run then waits for `wakeline branch commit`. It needs --on-busy "
        "queue, and of the run's settings it allows only the budget.",
    ),
]


@Parameter(name="*", group=Group("The run's settings", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    version: Annotated[
        str | None,
        Parameter(
            help="The agent's version, as `wakeline agents` lists it. "
            "Default: the newest, or the one that a rollout chooses."
        ),
    ] = None
    resolver: Annotated[str | None, Parameter(help="The name of one of the worker's resolvers.")] = None
    model: Annotated[str | None, Parameter(help="Run on another of the agent's allowed_models.")] = None
    temperature: Annotated[float | None, Parameter(help="Use this temperature instead of the agent's.")] = (
        None
    )
    max_output_tokens: Annotated[
        int | None, Parameter(help="Use this limit for each reply instead of the agent's.")
    ] = None
    reasoning_effort: Annotated[
        str | None, Parameter(help="Use this effort instead of the agent's, such as low or high.")
    ] = None
    budget_tokens: Annotated[int | None, Parameter(help="The most tokens that the run may use.")] = None
    budget_usd: Annotated[float | None, Parameter(help="The most dollars that the run may spend.")] = None

    @property
    def flags(self) -> list[str]:
        """The flags that were given, apart from the budget's."""
        given = [name for name, value in vars(self).items() if value is not None]
        return [f"--{name.replace('_', '-')}" for name in given if not name.startswith("budget")]

    def checked(self) -> dict[str, Any]:
        """As keywords of `Client.send`."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        version, resolver = given.pop("version", None), given.pop("resolver", None)
        tokens, usd = given.pop("budget_tokens", None), given.pop("budget_usd", None)
        budget = None if tokens is None and usd is None else {"total_tokens": tokens, "usd": usd}
        options_of(settings.limits_from(None), version, resolver, given, (), (), budget)
        return {"version": version, "resolver": resolver, "overrides": given or None, "budget": budget}


NO_OPTIONS = RunOptions()


def prompt_fields(
    context: str | None, tenant: str | None, priority: int | None, deadline: str | None = None
) -> dict[str, Any]:
    """The options that all prompts have, as keywords of `Client.send`."""
    given = None if context is None else object_from("--context", context, '{"user": "ada"}')
    return {
        "context": given,
        "deadline": time_from("--deadline", deadline),
        "tenant": tenant,
        "priority": priority,
    }


def variants_from(texts: list[str] | None) -> list[JsonObject]:
    return [object_from("--variant", text, '{"temperature": 1}') for text in texts or ()]


def object_from(flag: str, text: str, example: str) -> JsonObject:
    try:
        return msgspec.json.decode(text, type=JsonObject)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise CycloptsError(
            msg=f"{flag} cannot be read ({error}). Give a JSON object, like '{example}'."
        ) from None


def seconds_in(text: str) -> float:
    """A duration like 30, 90s, 2h or 7d. Raises ValueError."""
    unit = _UNIT_SECONDS.get(text[-1:])
    return float(text[:-1]) * unit if unit else float(text)


def time_from(flag: str, text: str | None, *, may_be_now: bool = False) -> float | str | None:
    # The client says what is wrong with a time.
    if text is None or ":" in text:
        return text
    try:
        if 0 <= (seconds := seconds_in(text)) < math.inf and (seconds or may_be_now):
            return seconds
    except ValueError:
        pass
    raise CycloptsError(
        msg=f"{flag} is {checks.quoted(text)}. "
        "Give seconds from now, like 30, a duration, like 90s, 2h or 7d, "
        "or an RFC 3339 time, like 2030-01-31T09:00:00Z."
    )


def text_from(text: str, what: str = "prompt") -> str:
    """`-` stands for all of stdin, less the newline at its end."""
    if text != "-":
        return text
    most = settings.limits_from(None).max_prompt_bytes
    data = sys.stdin.buffer.read(most + 1) if sys.stdin else b""
    if len(data) > most:
        raise Refused("limit", f"The {what} on stdin is over the limit of {most:,} bytes (max_prompt_bytes).")
    try:
        return data.decode().removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError as error:
        raise checks.invalid(f"Byte {error.start + 1:,} of stdin is not UTF-8. Send UTF-8 text.") from None
