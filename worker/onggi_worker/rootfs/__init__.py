"""A workspace's own system: a root file system that belongs to the sandbox's user.

It comes from an image, from a snapshot, or in a pod from a copy of Onggi's image. The first two
are unpacked in the home, where the runtime adopts them, and are in use from the next start.
"""
