"""Named terminal sessions, which outlive their viewers and the worker itself."""
