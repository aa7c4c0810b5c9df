"""`onggi sync`: lists both ends, plans here, stages with rsync, then moves files into place."""
