"""The small process that holds a workspace's sockets and keeps its sidekick running."""
