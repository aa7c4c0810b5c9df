"""The adapters through which Onggi drives coding agents. The CLI and the sandbox both run them.

`interface` says what an adapter must do, `builtin` holds ours, and `registry` finds one by name.
"""
