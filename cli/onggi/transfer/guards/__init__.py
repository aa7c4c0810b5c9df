"""The rules for what a sandbox may write on this machine, which pull and sync both follow."""
