"""A template's start-up: `install`, then its `services`, then `setup`.

Each of these *parts* is a program in a tab of its own, so it outlives the CLI and the worker. All
start at once, and each waits for those before it by reading their progress from files. So a part
that is tried again needs to tell nobody.
"""

MODULE = __name__
