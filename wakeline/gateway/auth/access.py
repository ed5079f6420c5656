"""Who is calling, and what they may do."""

import hmac
import re
import time
from dataclasses import dataclass
from typing import Any

from litestar.connection import ASGIConnection

from wakeline.gateway.auth.grants import Grant, GrantCipher, Right, id_of
from wakeline.gateway.errors import Rejected, forbidden
from wakeline.gateway.settings import Settings, is_loopback

_HOST = re.compile(r"\[(.+)\](?::\d+)?|([^:]+)(?::\d+)?")


@dataclass(frozen=True)
class Caller:
    """The sender of a request. With no `grant`, it has full rights."""

    grant: Grant | None = None
    token_id: str = ""

    def must_be_full(self) -> None:
        if self.grant:
            raise forbidden("This route needs the full token.")

    def has(self, right: Right) -> bool:
        return self.grant is None or right in self.grant.rights

    def must_have(self, *any_of: Right) -> None:
        if not any(map(self.has, any_of)):
            raise forbidden(f"The token lacks the right to {' or '.join(any_of)}.")

    def must_reach(self, session: str) -> None:
        if self.grant and not self.grant.covers(session):
            raise forbidden("The token was not issued for this session.")

    def must_use(self, agent: str) -> None:
        """A token that cannot send names no agent."""
        if self.grant and self.grant.agent not in (None, agent):
            raise forbidden(f"The token was issued for the agent {self.grant.agent!r}.")

    def must_not_set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if self.grant and value is not None:
                raise forbidden(f"A limited token cannot set `{name}`. Leave it out.")

    def narrowed(self, prefix: str) -> str:
        """The prefix to list by: the requested one, narrowed to the token's scope."""
        if self.grant and self.grant.scope.startswith(prefix):
            return self.grant.scope
        self.must_reach(prefix)
        return prefix


class Authenticator:
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._token, self._origins = settings.token, settings.origins
        self.cipher = GrantCipher(settings.token, namespace) if settings.token else None

    def check_origin(self, request: ASGIConnection[Any, Any, Any, Any]) -> None:
        """With no token, only the `Host` and `Origin` headers keep foreign web pages out."""
        if self._token:
            return
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        parts = _HOST.fullmatch(host)
        if not parts or not is_loopback(parts[1] or parts[2]):
            raise forbidden("With no WAKELINE_TOKEN, the `Host` header must name this machine's loopback.")
        if origin not in (None, f"http://{host}", *self._origins):
            raise forbidden("This `Origin` is foreign. Allow it with --allow-origin.")

    def authenticate(
        self, request: ASGIConnection[Any, Any, Any, Any], *, takes_query: bool = False
    ) -> Caller:
        """`takes_query`: a browser's EventSource sets no header, so a limited token may come as `token`."""
        self.check_origin(request)
        if not (self._token and self.cipher):
            return Caller()
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        if hmac.compare_digest(given.encode(), self._token.encode()):
            return Caller()
        given = given or (request.query_params.get("token", "") if takes_query else "")
        grant = self.cipher.decrypt(given)
        if grant is None:
            raise Rejected(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
        if grant.expires <= time.time():
            raise Rejected(401, "token_expired", "The token has expired. Get a new one.")
        return Caller(grant, id_of(given))
