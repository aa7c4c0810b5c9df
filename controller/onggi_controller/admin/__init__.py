"""`onggi admin`. It works directly on the store, so it needs the server's settings and no key."""

from onggi_controller.admin import audit, keys, organizations, store, unknown, usage, workspaces
from onggi_controller.admin.common import group

app = group("Manage the server on this machine.")
app.add_typer(keys.app, name="key")
app.add_typer(organizations.org_app, name="org")
app.add_typer(organizations.quota_app, name="quota")
app.add_typer(organizations.template_app, name="template")
app.add_typer(workspaces.app, name="workspace")
app.add_typer(store.app, name="store")
app.add_typer(unknown.app, name="unknown")
app.command("audit")(audit.list_events)
app.command("usage")(usage.list_usage)
