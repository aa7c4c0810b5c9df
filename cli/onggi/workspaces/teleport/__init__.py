"""Teleport: the one use case that fills a workspace, for the command, the SDK, runs and ACP.

A front end describes what it wants in a `request`. `operation.teleport` then locks the tree, makes
a `plan`, collects the user's `consent`, and carries out the `delivery`. The command goes on to
start a `session`.
"""
