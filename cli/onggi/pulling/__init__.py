"""`pull`: fetch and check what changed in the sandbox, merge it here, and journal every write."""
