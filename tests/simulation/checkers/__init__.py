"""The promises, as checks of what a simulation recorded."""
