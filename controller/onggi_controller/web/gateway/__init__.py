"""The routes and sockets of one workspace, which take a workspace token.

The controller parses each request and makes its own call, so no header reaches a worker.
"""

PREFIX = "/w/{workspace_id}"
