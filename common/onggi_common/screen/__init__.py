"""Screen state: a terminal emulator that the worker and the viewer both run.

`emulator.Screen` is the interface. This file imports nothing, so `sizes` loads no C library.
"""
