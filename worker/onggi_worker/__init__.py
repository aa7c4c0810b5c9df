"""The worker: the programs that run inside a sandbox. Nothing outside the sandbox trusts them.

`keeper` is the first process, and starts the worker (`__main__`) and the SSH server. The worker
answers the controller's calls, and each folder here serves one group of them.
"""
