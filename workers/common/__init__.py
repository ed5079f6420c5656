"""Small modules that all of a worker uses: settings, logging, and what user code is given."""
