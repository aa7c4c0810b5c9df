"""The sandbox's `sudo`: a make-believe root, over a system that the sandbox's user already owns.

No program gains a capability or another uid. Programs are only told that they are root, and that
changing an owner or a user has worked.
"""
