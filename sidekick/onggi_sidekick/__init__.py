"""The sidekick: a proxy that is the only way out of a workspace.

The fence redirects every TCP connection and DNS query of the sandbox to it. It judges each
connection by the egress policy, and replaces placeholders with real secrets on the way out.
"""
