"""Faults planted in the product, which the checkers must catch."""
