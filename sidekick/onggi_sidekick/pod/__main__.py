"""The sidecar's first process: `python -m onggi_sidekick.pod`."""

from pathlib import Path

from onggi_sidekick.pod.supervisor import supervise

supervise(
    state=Path("/var/lib/sidekick"), memory=Path("/run/sidekick"), credentials=Path("/etc/sidekick")
)
