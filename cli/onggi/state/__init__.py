"""The user's settings, and the records that Onggi keeps on this machine."""
