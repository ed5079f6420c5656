"""Wakeline: an event-sourced agent kernel over Redis Streams. `__init__.pyi` lists the public names."""

import lazy_loader

# Names are imported on first use, so a process that only sends prompts does not load a worker.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
del lazy_loader
