"""Packs the home into one tar stream, compressed with zstd, and unpacks one into a new home.

tarfile encodes the headers, but we walk the files ourselves. Neither tarfile nor GNU tar reads a
file of mode 0000 or restores a path over 4096 bytes. tarfile also keeps every header in memory, and
fills in the holes of sparse files.
"""
