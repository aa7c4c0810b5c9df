"""Where snapshots are kept, and the format of a stored one."""
