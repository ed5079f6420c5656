"""The inspector's files. They hold no data, so they need no token."""

import functools
from pathlib import Path
from typing import Annotated

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import PathParameter

from wakeline.gateway.routing import needs

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Referrer-Policy": "no-referrer"}


@get("/", **needs("nothing"))
async def inspector() -> Response[bytes]:
    return _response("/index.html")


@get("/inspector/{name:path}", **needs("nothing"))
async def inspector_file(name: Annotated[str, PathParameter()]) -> Response[bytes]:
    if name not in _files():
        raise NotFoundException
    return _response(name)


def _response(name: str) -> Response[bytes]:
    return Response(_files()[name], media_type=_MEDIA_TYPES[Path(name).suffix], headers=_HEADERS)


@functools.cache
def _files() -> dict[str, bytes]:
    root = Path(__file__).parents[1] / "inspector"
    found = (each for each in root.rglob("*") if each.suffix in _MEDIA_TYPES)
    return {f"/{each.relative_to(root).as_posix()}": each.read_bytes() for each in found}


ROUTES = (inspector, inspector_file)
