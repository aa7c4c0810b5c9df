"""The worker: what runs inside a sandbox. Nothing outside trusts it."""
