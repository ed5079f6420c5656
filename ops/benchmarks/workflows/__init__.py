"""Workflows beside DBOS, and what a step costs as a run grows."""
