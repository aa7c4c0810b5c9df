"""`onggi admin workspace`."""

from onggi_controller.admin.common import Json, group, report, transaction
from onggi_controller.store import sandboxes

app = group("List everyone's workspaces.")


@app.command("list")
def list_workspaces(as_json: Json = False) -> None:
    """List every workspace with its sandbox. A warm sandbox has no owner."""
    with transaction() as db:
        rows = [
            {
                "id": each.id,
                "sandbox": each.sandbox_id,
                "owner": each.owner and each.owner.name,
                "organization": each.owner and each.owner.organization.name,
                "name": each.owner and each.name,
                "status": "trashed" if each.in_trash else each.status,
            }
            for each in sandboxes.existing(db)
        ]
    report(rows, as_json)
