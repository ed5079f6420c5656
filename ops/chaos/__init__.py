"""Real worker processes and servers, broken while they pay. docs/testing.md has the method.

`app` is what the workers serve, `senders` send it the `mix`, and `faults` breaks it. `trial` puts them
together and fills a `Record`, which is all that `checkers` sees.
"""
