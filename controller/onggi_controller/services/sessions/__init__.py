"""Sessions: the store says which exist, and the worker how they are doing."""
