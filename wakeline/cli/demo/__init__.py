"""The guided tour. `shop` and `desk` are its apps, `stage` runs them, and `tour` plays the `scenes`."""

from typing import Annotated

from cyclopts import Parameter

from wakeline.cli.arguments.options import Namespace, Url
from wakeline.workers.models import example_models


def demo(
    *,
    model: Annotated[
        str | None, Parameter(help=f"A real model, such as {example_models.OPENAI}. Default: a scripted one.")
    ] = None,
    url: Annotated[
        Url, Parameter(help="A Redis URL to use instead of a private server. Default: WAKELINE_URL.")
    ] = None,
    namespace: Annotated[
        Namespace,
        Parameter(help="The prefix of all keys. Default: WAKELINE_NAMESPACE, or else a new one."),
    ] = None,
) -> int:
    from wakeline.cli.demo.tour import take_tour

    return take_tour(model, url, namespace)
