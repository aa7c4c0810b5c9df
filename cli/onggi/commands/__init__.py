"""The commands. Each parses its arguments, calls a use case, and prints the result.

`catalogue.py` lists them. Each imports heavy modules only when it runs, to keep the start quick.
"""
