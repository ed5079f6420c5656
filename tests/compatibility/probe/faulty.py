"""The `wakeline` command with a planted bug, since no request should bring an `internal` error about."""

import sys
from unittest import mock

from wakeline import Client
from wakeline.cli import main

if __name__ == "__main__":
    with mock.patch.object(Client, "transcript", side_effect=RuntimeError("A planted bug.")):
        sys.exit(main())
