"""`onggi admin org`, `quota` and `template`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from onggi_controller.admin.common import Json, Org, group, plain_name, report, say, transaction
from onggi_controller.errors import SetupError
from onggi_controller.store import organizations
from onggi_controller.store.organizations import DEFAULT_ORGANIZATION
from onggi_controller.store.quotas import Amounts
from onggi_schema.quantities import to_bytes, to_millis
from onggi_schema.templates.template_file import MAX_FILE_BYTES, TemplateError, load_template

org_app = group("Set an organization's defaults.")
quota_app = group("Set and list the limits on workspaces.")
template_app = group("Set, list and delete named templates.")

File = Annotated[Path, typer.Argument(allow_dash=True, help="A template file, or - for stdin.")]
Name = Annotated[str, typer.Argument(callback=plain_name)]


def _limit(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text}, or `none` to lift the limit.")


@org_app.command()
def defaults(file: File, organization: Org = DEFAULT_ORGANIZATION) -> None:
    """Set the resources and egress policy that fill what a workspace's template leaves out."""
    spec = _read_spec(file)
    if extra := sorted(spec.keys() - {"resources", "egressPolicy"}):
        raise SetupError(f"defaults hold only resources and egressPolicy, not {', '.join(extra)}")
    with transaction() as db:
        organizations.named(db, organization).defaults = spec
    say(f"Set the defaults of {organization}.")


@quota_app.command("set")
def set_quota(
    organization: Org = DEFAULT_ORGANIZATION,
    user: Annotated[str | None, typer.Option(help="Limit this user alone.")] = None,
    each_user: Annotated[bool, typer.Option("--each-user", help="Limit every user.")] = False,
    count: Annotated[str | None, _limit("N", "A number of workspaces")] = None,
    cpu: Annotated[str | None, _limit("CORES", "Such as 8 or 500m")] = None,
    memory: Annotated[str | None, _limit("SIZE", "Such as 16Gi")] = None,
    disk: Annotated[str | None, _limit("SIZE", "Such as 200Gi")] = None,
) -> None:
    """Change the limits of a whole organization, of each of its users, or of one."""
    if user and each_user:
        raise SetupError("give --user or --each-user, not both")
    given: list[tuple[str, str | None, Callable[[str], int]]] = [
        ("count", count, _whole_number),
        ("cpu_millicores", cpu, to_millis),
        ("memory_bytes", memory, to_bytes),
        ("disk_bytes", disk, to_bytes),
    ]
    try:
        changes = {
            kind: None if text == "none" else read(text) for kind, text, read in given if text
        }
    except ValueError as error:
        raise SetupError(f"a limit is an amount such as 8 or 16Gi, or none: {error}") from None

    def changed(limits: Amounts) -> Amounts:
        return {kind: most for kind, most in (limits | changes).items() if most is not None}

    with transaction() as db:
        found = organizations.named(db, organization)
        if each_user:
            found.user_quota = changed(found.user_quota)
        else:
            limited = organizations.user_named(db, found, user) if user else found
            limited.quota = changed(limited.quota)
    say("Set. Workspaces that already run are left running.")


@quota_app.command("list")
def list_quotas(organization: Org = DEFAULT_ORGANIZATION, as_json: Json = False) -> None:
    """List an organization's limits."""
    with transaction() as db:
        found = organizations.named(db, organization)
        limits = {"the organization": found.quota, "each user": found.user_quota}
        limits |= {each.name: each.quota for each in organizations.users(db, found) if each.quota}
    unlimited = dict.fromkeys(("count", "cpu_millicores", "memory_bytes", "disk_bytes"))
    report([{"for": who} | unlimited | quota for who, quota in limits.items()], as_json)


@template_app.command("set")
def set_template(
    name: Name, file: File, description: str = "", organization: Org = DEFAULT_ORGANIZATION
) -> None:
    """Add or replace a template. Workspaces made from it keep their copy."""
    spec = _read_spec(file)
    with transaction() as db:
        found = organizations.named(db, organization)
        organizations.set_template(db, found.id, name, description, spec)
    say(f"Set template {name}.")


@template_app.command("list")
def list_templates(organization: Org = DEFAULT_ORGANIZATION, as_json: Json = False) -> None:
    """List an organization's templates."""
    with transaction() as db:
        rows = organizations.templates(db, organizations.named(db, organization).id)
    report([{"name": t.name, "description": t.description, "spec": t.spec} for t in rows], as_json)


@template_app.command("delete")
def delete_template(name: Name, organization: Org = DEFAULT_ORGANIZATION) -> None:
    """Delete a template."""
    with transaction() as db:
        db.delete(organizations.template(db, organizations.named(db, organization).id, name))
    say(f"Deleted template {name}.")


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _read_spec(file: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        if str(file) == "-":
            (file := Path(scratch, "stdin")).write_bytes(sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
        try:
            loaded = load_template(file)
        except TemplateError as error:
            raise SetupError(str(error).replace(f"{scratch}/", "")) from None
    for warning in loaded.warnings:
        say(f"warning: {warning}")
    return loaded.template.to_spec()
