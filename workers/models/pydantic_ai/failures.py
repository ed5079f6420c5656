"""Pydantic AI's errors as our kinds of failure. The messages made here may still hold secrets."""

import json
import math
import time
from dataclasses import replace

from pydantic_ai import exceptions as errors

from wakeline.kernel.history.repairs import Refusal, images_in
from wakeline.kernel.types import files
from wakeline.kernel.types.messages import File
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.wire import refusal_causes
from wakeline.workers.models.wire.classify import MAX_RETRY_AFTER_MS, http_failure, stream_failure


def failure_of(error: Exception, request: ModelRequest, *, is_streaming: bool) -> ModelFailure | None:
    """The failure for a provider's error, or None for any other exception."""
    if isinstance(error, errors.ContentFilterError):
        return ModelFailure("content_filter", error.message, refusal=refusal_causes.FILTERED)
    if isinstance(error, errors.UserError):
        return ModelFailure(
            "provider_permanent", error.message, refusal=refusal_causes.refusal_of(400, error.message)
        )
    if isinstance(error, errors.UnexpectedModelBehavior):
        return ModelFailure("provider_stream", error.message, is_fault=True)
    if isinstance(error, errors.ModelAPIError):
        return _by_category(error, _by_status(error, is_streaming))
    if isinstance(error, ConnectionError | TimeoutError):
        return ModelFailure(
            "provider_stream" if is_streaming else "provider", f"the model raised {type(error).__name__}"
        )
    sent = [each for _, each in images_in(request.messages) if type(each) is File]
    if not is_streaming and sent:
        # The library refuses a type of file with errors of any type.
        message = f"the request could not be made ({type(error).__name__}); the model may not take the "
        message += ", or the ".join(map(files.label, sent[:-4:-1]))
        return ModelFailure("provider_permanent", message, refusal=Refusal(("new_images", "old_images")))
    if not is_streaming and any(image.url for _, image in images_in(request.messages)):
        # For some providers the library fetches images itself, and its errors then are of any type.
        message = f"the request could not be made ({type(error).__name__}); an image's URL may be at fault"
        return ModelFailure("provider_permanent", message, refusal=Refusal(("old_images", "new_images")))
    return None


def _by_status(error: errors.ModelAPIError, is_streaming: bool) -> ModelFailure:
    if isinstance(error, errors.ModelHTTPError) and not error.in_stream:
        body = error.body if isinstance(error.body, str) else json.dumps(error.body, default=str)
        return http_failure(error.status_code, error.headers or {}, body, time.time())
    if error.in_stream:
        return stream_failure({"message": error.message, "status_code": getattr(error, "status_code", None)})
    return ModelFailure("provider_stream" if is_streaming else "provider", error.message)


def _by_category(error: errors.ModelAPIError, failure: ModelFailure) -> ModelFailure:
    """The library knows each provider's own codes, which may say more than the status."""
    if error.retry_after is not None and error.retry_after >= 0:
        failure = replace(
            failure, retry_after_ms=math.ceil(min(error.retry_after * 1000, MAX_RETRY_AFTER_MS))
        )
    match error:
        case errors.ModelContextWindowExceededError():
            return replace(failure, kind="provider_permanent", refusal=refusal_causes.TOO_LONG)
        case errors.ModelAuthenticationError() | errors.ModelQuotaExceededError():
            return replace(failure, kind="provider_permanent", refusal=Refusal())
        case errors.ModelRateLimitError() if not failure.has_status:
            return replace(failure, kind="provider_rate_limited")
        case errors.ModelUnavailableError() | errors.ModelServerError() if (
            failure.has_status and not failure.refusal.named
        ):
            return replace(failure, kind="provider", refusal=Refusal())
        case errors.ModelRequestRejectedError() if (
            not failure.has_status and failure.kind != "provider_permanent"
        ):
            return replace(
                failure, kind="provider_permanent", refusal=refusal_causes.refusal_of(400, failure.message)
            )
    return failure
