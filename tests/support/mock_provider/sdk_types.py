"""Checks a request's body against the parameter types of the official SDKs.

The walk is our own, since pydantic ignores unknown keys and checks an `Iterable` only when it is read.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, Union, get_args, get_origin

from anthropic.types import message_create_params as messages
from anthropic.types.beta import message_create_params as beta_messages
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import NoExtraItems, get_type_hints, is_typeddict

TYPES = {
    "openai": CompletionCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "anthropic": messages.MessageCreateParamsStreaming | beta_messages.MessageCreateParamsStreaming,
}
# Anthropic's types list these, but its SDK sends them as headers.
HEADERS = ("betas", "user_profile_id", "workspace_id")


class Fault(NamedTuple):
    path: tuple
    what: str


def validate(protocol, body):
    """Raises `AssertionError`, with the path of each unknown, missing or wrong value."""
    faults = []
    if protocol == "anthropic":
        # API version 2023-06-01 still takes a temperature.
        faults += _faults(body.get("temperature", 0), float, ("temperature",))
        faults += [Fault((key,), "unknown key") for key in HEADERS if key in body]
        body = {key: value for key, value in body.items() if key not in ("temperature", *HEADERS)}
    faults += _faults(body, TYPES[protocol], ())
    if faults:
        raise AssertionError("; ".join(f"{'.'.join(map(str, path))}: {what}" for path, what in faults))


def _faults(value, hint, path):
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Required, NotRequired):
        return _faults(value, arguments[0], path)
    if origin in (Union, UnionType):
        return _union_faults(value, arguments, path)
    if is_typeddict(hint) and isinstance(value, dict):
        return _field_faults(value, hint, path)
    if origin in (list, Iterable, Sequence) and isinstance(value, list):
        return [fault for at, each in enumerate(value) for fault in _faults(each, arguments[0], (*path, at))]
    if origin in (dict, Mapping) and isinstance(value, dict):
        return [fault for key, each in value.items() for fault in _faults(each, arguments[1], (*path, key))]
    if origin is Literal:
        fits = any(type(value) is type(each) and value == each for each in arguments)
    else:
        fits = hint in (object, Any) or type(value) is hint or (hint is float and type(value) is int)
    return [] if fits else [Fault(path, f"wrong value {value!r:.80}")]


def _union_faults(value, members, path):
    def distance(faults):
        # The member that was meant has the value's shape, its type and its role.
        tags = (path, (*path, "type"), (*path, "role"))
        return sum(fault.path in tags for fault in faults), len(faults)

    failures = []
    for member in members:
        if not (faults := _faults(value, member, path)):
            return []
        failures.append(faults)
    return min(failures, key=distance)


def _field_faults(value, hint, path):
    fields, required = _fields(hint)
    others = getattr(hint, "__extra_items__", NoExtraItems)
    faults = [Fault((*path, key), "missing") for key in required if key not in value]
    for key, each in value.items():
        field = fields.get(key, others)
        is_unknown = field is NoExtraItems
        faults += [Fault((*path, key), "unknown key")] if is_unknown else _faults(each, field, (*path, key))
    return faults


@cache
def _fields(hint):
    # `__required_keys__` does not see `Required` in postponed annotations.
    fields = get_type_hints(hint, include_extras=True)
    return fields, [
        key
        for key, field in fields.items()
        if get_origin(field) is Required
        or (key in hint.__required_keys__ and get_origin(field) is not NotRequired)
    ]
