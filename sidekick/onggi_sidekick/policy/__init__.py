"""The egress policy: its parsed form, its storage, and the pure decision on each connection."""
