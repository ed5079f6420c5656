"""Runs past runs again on the code in hand, with recorded results in the place of tools."""
