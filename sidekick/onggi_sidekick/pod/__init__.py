"""The sidekick in a Kubernetes pod, where it shares the workload's network under its own uid."""

SIDEKICK_UID = 1337
CHANNEL_PORT = 15443
