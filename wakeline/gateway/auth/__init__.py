"""Tokens: who is calling, and what they may do and see."""
