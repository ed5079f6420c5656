"""Production workers and clients, run from one seed under a fake clock.

`loop`, `server` and `network` are the world. The modules of `load` are its users, and
`faults` breaks it. They and `reading` write to a `Record`, which is all that the checkers see.
`world.simulate` puts them together.
"""
