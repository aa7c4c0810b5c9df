"""Packs the home into one tar and zstd stream, and unpacks one into a new home.

tarfile encodes the headers, and the walking is ours. Neither it nor GNU tar reads a file of mode
0000 or restores a path over 4096 bytes, and tarfile keeps every header in memory and fills holes.
"""
