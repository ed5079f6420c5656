"""The arguments that several commands take."""
