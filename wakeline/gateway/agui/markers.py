"""The marker in `forwardedProps.wakeline` that asks to edit a message or to regenerate a reply."""

from typing import Any

import msgspec

from wakeline.gateway.errors import bad_request

NAME = "wakeline"


class Marker(msgspec.Struct, forbid_unknown_fields=True):
    """Each is the id of a message."""

    edit: str = ""
    regenerate: str = ""


def split_off(props: Any) -> tuple[Marker | None, Any]:
    """The marker, and the rest of `forwardedProps`. An app may keep values of its own under the same name."""
    given = props.get(NAME) if isinstance(props, dict) else None
    if not isinstance(given, dict) or given.keys().isdisjoint(Marker.__struct_fields__):
        return None, props
    rule = f'`forwardedProps.{NAME}` must be {{"edit": ID}} or {{"regenerate": ID}}, with the id of a message'
    try:
        marker = msgspec.convert(given, Marker)
    except msgspec.ValidationError as error:
        raise bad_request(f"{rule}: {str(error)[:200]}.") from None
    if bool(marker.edit) == bool(marker.regenerate):
        raise bad_request(f"{rule}.")
    return marker, {name: value for name, value in props.items() if name != NAME}
