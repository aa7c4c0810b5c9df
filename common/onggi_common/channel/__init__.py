"""The private protocol in which the controller calls a workspace's worker and sidekick."""
