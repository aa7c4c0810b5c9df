"""What `teleport` settles about the template before it creates a workspace."""

import dataclasses
from pathlib import Path

from onggi.api.client import Client
from onggi.templates import accepted
from onggi.templates.guard import confirm_widening
from onggi.templates.load import locate_template
from onggi.ui.reporter import confirm, interactive, note
from onggi.workspaces.teleport.plan import Clone, Departure


def settle_template(client: Client, departure: Departure, directory: Path, yes: bool) -> Departure:
    """Confirm a template that a sandbox widened, and propose one where there is none."""
    confirm_widening(directory, departure.spec.get("egressPolicy"), yes=yes)
    if not interactive() or isinstance(departure.source, Clone) or locate_template(directory):
        return departure
    from onggi.templates.detect.project import look_at

    found = look_at(departure.root)
    if not (found.hosts or found.tools):
        return departure
    from onggi.templates.detect.draft import draft

    proposal = draft(found, client.default_policy())
    if not proposal.spec:
        return departure
    note(f"This project has no template. `onggi init` would write:\n\n{proposal.text}")
    if not confirm("Use it for this workspace? No file is written.", yes=yes):
        return departure
    accepted.remember(departure.root, proposal.text, proposal.spec)
    return dataclasses.replace(departure, spec=proposal.spec)
