"""The egress policy, and the pure decision on each connection."""
