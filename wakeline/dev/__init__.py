"""The private Redis server of a project folder."""
