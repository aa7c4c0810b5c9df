"""The database, which is the one source of truth.

Each module here holds plain functions of a transaction. None of them can wait on the network,
because `Store` runs them in a thread, away from the event loop.
"""
