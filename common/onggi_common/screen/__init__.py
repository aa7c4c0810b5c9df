"""Screen state: a terminal emulator that the worker and the viewer both run.

`emulator.Screen` is the interface. This file imports nothing, as loading pyghostty takes 0.1 s.
"""
