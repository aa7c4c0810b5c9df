"""The sandbox's end of a teleport: compare, stage, check, and only then put in place."""
