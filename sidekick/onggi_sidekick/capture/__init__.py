"""Accepts the connections and DNS queries that the fence redirects, and logs each decision."""
