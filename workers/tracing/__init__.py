"""OpenTelemetry spans. The library is used only if the app has already imported it."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeline.workers.tracing.spans import SessionTrace


def session_traces() -> "Callable[[str], SessionTrace] | None":
    """A factory of session traces, or None unless the app has set a tracer provider."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from wakeline.workers.tracing import spans

    return spans.session_traces()


def current_traceparent() -> str | None:
    if "opentelemetry.trace" not in sys.modules:
        return None
    from wakeline.workers.tracing import spans

    return spans.traceparent_of(None)
