"""Storage format numbers, and how to tell data of a newer release from damaged data.

A release that stores something new raises `FORMAT`, and gives that number to the new event or definition. The
commit of such an event raises its session's number, and the namespace's number stays. An unknown tag under a
valid hash also means "newer": only data of the wrong shape is damaged.
"""

import msgspec

FORMAT = 2
"""The newest format that this release reads."""
BASE_FORMAT = 2
"""Workers of this format and all later ones can share a pool. Those of format 1 cannot."""

_UNKNOWN_NAME = ("Invalid value", "Invalid enum value", "Object contains unknown field")


def is_newer(error: Exception) -> bool:
    """Whether decoding failed on an unknown tag, choice or field. Any other failure is damage."""
    return isinstance(error, msgspec.ValidationError) and str(error).startswith(_UNKNOWN_NAME)
