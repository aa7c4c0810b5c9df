"""Lists both ends, plans on this machine, stages with rsync, then moves files into place."""
