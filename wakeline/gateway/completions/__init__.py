"""OpenAI's Chat Completions.

`request` parses a body. `intake` stores what is new in it, or finds its first copy. `reply` turns the
session's stream into the answer, and `shapes` gives that OpenAI's form. A request that names no session gets
one from `unnamed`.
"""
