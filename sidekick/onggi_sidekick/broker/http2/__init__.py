"""HTTP/2 and gRPC to a host that has a secret.

h2 takes memory, so this package is imported only when a connection has agreed on HTTP/2. Only
`exchange` does I/O.
"""
