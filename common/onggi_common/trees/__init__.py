"""Working trees, as both ends of a teleport read, compare and record them."""
