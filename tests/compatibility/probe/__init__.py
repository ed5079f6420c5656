"""A black-box probe of what the commands print with `--json`, and of the gateway's frames and errors.

It runs on the released code too, so it has the rules of portable.py. test_outputs.py starts it.
"""
