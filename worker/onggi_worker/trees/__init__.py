"""The sandbox's end of a teleport and of a pull.

`receiver.py` takes a teleport: it compares, stages, checks, and only then puts files in place.
`returning.py` serves a pull, and changes nothing in the tree.
"""
