"""Calls to a provider over HTTP: endpoints, streaming, time-outs and redaction."""
