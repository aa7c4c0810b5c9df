"""`init` and `egress suggest`: the commands that write a template for the user."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json, OptionalRef
from onggi.errors import OnggiError, UsageError
from onggi.ui.output import print_json
from onggi.ui.reporter import note, warn
from onggi.workspaces import lookup

if TYPE_CHECKING:
    from onggi.templates.policy import Policy

_WHOLE_LOG = 5000


def init() -> None:
    """Write a first kimchi_workspace.yaml from this project's manifests and lock files."""
    from onggi.git.queries import repository_root
    from onggi.templates.detect.draft import draft
    from onggi.templates.detect.project import examine_project
    from onggi.templates.edit import Edit
    from onggi.templates.load import locate_template
    from onggi.templates.policy import DENY_ALL
    from onggi_schema.templates.template_lookup import FILE_NAME

    if existing := locate_template(Path.cwd()):
        raise UsageError(f"{existing} is there already. `onggi egress suggest` can add to it.")
    found = examine_project(
        repository_root(Path.cwd()) or Path.cwd(), Path.cwd(), (), _image_refusal
    )
    text = draft(found, _default_policy() if found.hosts else DENY_ALL).text
    Edit(found.root / FILE_NAME, None, text).write()
    print(text, end="", flush=True)
    note(f"Wrote {found.root / FILE_NAME}. Look it over, commit it, and run `onggi teleport`.")


def _image_refusal(image: str) -> str:
    from onggi.api.client import Client

    try:
        return Client().image_refusal(image)
    except OnggiError:
        return ""  # The template may be meant for a server that is not there yet.


def _default_policy() -> "Policy":
    from onggi.api.client import Client
    from onggi.templates.policy import DENY_ALL

    try:
        return Client().default_policy()
    except OnggiError as error:
        warn(f"This policy replaces the server's default, which could not be copied in: {error}")
        return DENY_ALL


def suggest(
    ref: OptionalRef = None,
    write: Annotated[bool, typer.Option("--write", help="Apply it to the template.")] = False,
    as_json: Json = False,
) -> None:
    """Print the change to this project's template that would have allowed what was blocked."""
    from onggi.api.client import Client
    from onggi.templates import suggestions
    from onggi.templates.edit import allowing
    from onggi.templates.load import project_template

    client = Client()
    workspace = lookup.find(client, ref)
    running = workspace.spec.get("egressPolicy") or client.default_policy()
    template = project_template(Path.cwd())
    written = (template and template.to_spec().get("egressPolicy")) or running
    entries = suggestions.unlisted(client.egress_log(workspace.id, _WHOLE_LOG), running, written)
    edit = allowing(Path.cwd(), entries, running) if entries else None
    if edit and write:
        edit.write()
    change = suggestions.diff(edit) if edit else ""
    if as_json:
        print_json({"entries": entries, "diff": change, "written": bool(edit and write)})
    elif not edit:
        note("Nothing was blocked that a new entry in the template would allow.")
    else:
        print(change, flush=True)
        if write:
            note("Written. It applies to new workspaces; `onggi egress allow` opens this one.")
        else:
            note("The sandbox chose these hosts. If you trust them all, --write adds them.")
