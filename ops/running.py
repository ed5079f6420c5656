"""How the chaos trial and the soak run as programs."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from typing import NoReturn

from wakeline import SetupError
from wakeline.dev.private_server import usable_server

_INTERRUPTED = 130


def run_to_the_end(main: Coroutine[None, None, int]) -> NoReturn:
    """Exits with `main`'s status. A signal unwinds it, which stops the servers and the workers."""

    async def until_signalled() -> int:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
        return await main

    # These would change the workers' settings, or send their model calls elsewhere.
    for name in list(os.environ):
        if name.startswith(("WAKELINE_", "OPENAI_", "ANTHROPIC_")) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    try:
        usable_server()
        sys.exit(asyncio.run(until_signalled()))
    except SetupError as error:
        main.close()
        sys.exit(str(error))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(_INTERRUPTED)
