"""The OpenAPI file. Litestar's own router for it would take over every unknown path, and answer in HTML."""

import functools
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from litestar import Litestar, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from wakeline.gateway.routing import DEPENDENCIES, needs


def route_for(routes: Sequence[HTTPRouteHandler]) -> HTTPRouteHandler:
    @get("/openapi.json", **needs())
    async def openapi() -> dict[str, Any]:
        return _described(tuple(routes))

    return openapi


@functools.cache
def _described(routes: tuple[HTTPRouteHandler, ...]) -> dict[str, Any]:
    config = OpenAPIConfig(
        title="Wakeline",
        version=version("wakeline"),
        use_handler_docstrings=True,
        operation_id_creator=lambda route, *_: route.handler_name,
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
    )
    app = Litestar(routes, dependencies=DEPENDENCIES, openapi_config=config, logging_config=None)
    return app.openapi_schema.to_schema()
