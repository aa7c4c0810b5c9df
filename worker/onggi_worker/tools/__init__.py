"""A workspace's tools: mise installs them, and then plays no part in running them."""
