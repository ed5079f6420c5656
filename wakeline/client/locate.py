"""Which server a client or a command means."""

from wakeline.dev.private_server import running_url
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.settings import variable


def url_from(given: str | None) -> str:
    """The one given, else `WAKELINE_URL`, else this folder's private server if it is up."""
    url = given or variable("url") or running_url()
    if not url:
        raise SetupError(
            "There is no Redis URL, and no private server runs in this folder. "
            "Give a URL or set WAKELINE_URL, or start `wakeline dev APP` here."
        )
    return url
