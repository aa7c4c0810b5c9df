"""The ways to reach a server and its sandboxes.

`transport` makes HTTP requests, `reconnect` keeps WebSockets open, and `ssh` builds ssh command
lines that go through `tunnel` or `socket_tunnel`. `embedded` starts and stops this machine's own
controller, and `box` reaches another machine's over the user's ssh.
"""
