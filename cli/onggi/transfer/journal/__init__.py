"""The journal of pulls as it is stored: its entries, their pruning, and unfinished merges."""
