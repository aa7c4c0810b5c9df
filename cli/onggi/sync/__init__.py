"""`sync`: list both ends, plan on this machine, stage with rsync, then move into place."""
