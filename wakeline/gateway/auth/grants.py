"""What a limited token allows. It is signed and encrypted, so its holder cannot read its `context`."""

import base64
import hashlib
import hmac
from typing import Literal, TypeAlias

import msgspec
from cryptography.fernet import Fernet, InvalidToken

from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.messages import JsonObject, Value

Right: TypeAlias = Literal["read", "send", "decide", "signal", "delete"]

DEFAULT_STORED_BYTES = 256_000_000
_SIGNATURE_BYTES = 32


class Grant(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`scope` is a session's id, or with `is_prefix` the start of many. `expires` is in Unix seconds.

    `context` is never None: a prompt with none would join or resume a run under that one's.
    """

    scope: str
    is_prefix: bool
    rights: tuple[Right, ...]
    expires: int
    agent: str | None = None
    context: JsonObject = {}
    tenant: str | None = None
    priority: int | None = None
    user: str | None = None
    budget: Budget | None = None
    max_stored_bytes: int = DEFAULT_STORED_BYTES

    def covers(self, session: str) -> bool:
        return session.startswith(self.scope) if self.is_prefix else session == self.scope


class GrantCipher:
    """Turns grants into tokens and back. All gateways derive one key, from the full token and namespace."""

    def __init__(self, token: str, namespace: str) -> None:
        key = hmac.digest(token.encode(), f"wakeline grant {namespace}".encode(), "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(key))

    def encrypt(self, grant: Grant) -> str:
        return self._fernet.encrypt(msgspec.json.encode(grant)).decode()

    def decrypt(self, token: str) -> Grant | None:
        try:
            return msgspec.json.decode(self._fernet.decrypt(token.encode()), type=Grant)
        except (InvalidToken, msgspec.ValidationError):
            return None


def id_of(token: str) -> str:
    """Names a valid token without giving it away. Base64 has many spellings of one token; all get one id."""
    return hashlib.sha256(base64.urlsafe_b64decode(token.encode())[-_SIGNATURE_BYTES:]).hexdigest()[:32]
