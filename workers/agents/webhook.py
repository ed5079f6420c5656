"""A URL that an app has results posted to."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.agents.validation import first_duplicate
from wakeline.workers.models.http.endpoint import Endpoint, plain_endpoint


class Webhook:
    """Posts each result of the prompts that are sent with `reply_to=name`, at least once.

    Put it at the app's top level, or pass it to `Worker(webhooks=...)`. A new webhook starts with the results
    that its stream still holds. `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE` apply. Of the URL and the
    secret, only the host and port ever reach Redis or a log.

    - Only a 2xx status within 15 s is a success. Redirects are not followed, and the body is not read.
    - The wait between attempts starts at 4 s and doubles up to an hour, less up to a quarter at random.
      `Retry-After` lengthens that result's wait, up to an hour.
    - A result goes to the dead stream at the first failure that comes a day or more after its first, so none
      dies untried while workers are down. While that stream is full, the webhook keeps trying instead.
    - A worker has 32 slots for each webhook, of which retries take at most 16. A slot rests for 1 s after a
      failure, so a worker makes at most 32 failing posts a second.
    - If a worker dies, others make its posts again after its `lease`. One that stops hands them over within a
      second or two.
    - Deleting a session removes its dead entries. A final result that was not yet delivered is posted with
      `deleted` set and no text, under the same id. A post that is already on its way may still arrive.

    Args:
        name: The `reply_to` that it serves: 1 to 64 letters, digits, `_`, `.`, `:` or `-`.
        url: An `http://` or `https://` URL. A user name and password in it are sent as Basic authentication.
        secret: Signs each post, as Standard Webhooks specifies. It is base64, with or without `whsec_`.
    """

    def __init__(self, name: str, *, url: str, secret: str) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[\w.:-]{1,64}", name):
            # It is not quoted, since it may be the URL in the wrong place.
            raise SetupError("A webhook's name must be 1 to 64 letters, digits, `_`, `.`, `:` or `-`.")
        self.name = name
        self._endpoint = _checked_endpoint(name, url)
        self._key = _checked_key(name, secret)

    def __repr__(self) -> str:
        return f"Webhook({self.name!r}, host={self._endpoint.host!r})"


def checked_webhooks(webhooks: Iterable[Webhook]) -> list[Webhook]:
    given = list(webhooks) if isinstance(webhooks, Iterable) else None
    if given is None or not all(isinstance(each, Webhook) for each in given):
        raise SetupError("`webhooks` must be a list of `Webhook` objects.")
    distinct = list(dict.fromkeys(given))
    if name := first_duplicate(each.name for each in distinct):
        raise SetupError(f"Two webhooks are named {name!r}. Give each a name of its own.")
    return distinct


def _checked_endpoint(name: str, url: str) -> Endpoint:
    import httpx  # It takes long to import, and an app without webhooks may not need it.

    with suppress(SetupError, ValueError, httpx.InvalidURL):
        endpoint = plain_endpoint("webhook", url, {})
        if re.fullmatch(rb"[\w.:-]+", httpx.URL(endpoint.url).raw_host.decode().encode("idna")):
            return endpoint
    raise SetupError(
        f"The `url` of the webhook {name!r} must be an http:// or https:// URL, "
        "such as https://crm.example/hook."
    )


def _checked_key(name: str, secret: str) -> bytes:
    """The library would skip characters that are not base64, and sign with a key that no receiver has."""
    text = secret.strip().removeprefix("whsec_").rstrip("=") if isinstance(secret, str) else ""
    with suppress(ValueError):
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    raise SetupError(
        f"The `secret` of the webhook {name!r} must be a string of base64, with or without `whsec_` "
        'before it. Make one with: echo "whsec_$(openssl rand -base64 32)"'
    )
