"""`onggi acp`: to an editor it is an ACP agent on stdio, while the real agent runs in a sandbox.

`process` owns stdio and the threads. `bridge` answers the editor, `translation` and `paths` filter
what crosses, `conversation` survives dropped links, and `link` is the socket to the agent.
`project` teleports the editor's project and starts the agent.
"""
