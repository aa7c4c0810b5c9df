"""`onggi ssh-config`."""

from typing import Annotated

import typer

from onggi.commands.options import Json, Yes
from onggi.errors import ConsentError, OnggiError
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import confirm, note, warn


def configure_ssh(
    yes: Yes = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the hosts, and our lines in ~/.ssh/config.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Give each workspace an ssh host, onggi-NAME, for ssh, scp, rsync, git and editors."""
    from onggi.editors import host_list
    from onggi.state import ssh_config, ssh_hosts

    if remove:
        _remove()
        return
    found = host_list.refresh()
    if not include(yes=yes):
        note(
            f"{ssh_config.path()} was not changed. To use the hosts, run `onggi ssh-config --yes`"
            f" or make this its first line:\n  {ssh_config.include_line(ssh_hosts.config_path())}"
        )
    if as_json:
        keys = ("name", "server", "workspace")
        print_json([{"host": h.alias} | {key: getattr(h, key) for key in keys} for h in found])
    elif found:
        print_table(["HOST", "WORKSPACE", "SERVER"], ([h.alias, h.name, h.server] for h in found))
    else:
        note("You have no workspaces yet. Each new one will get a host.")


def include(*, yes: bool) -> bool:
    """Offers to include our hosts in the user's ssh config, and tells whether they now are."""
    from onggi.state import ssh_config, ssh_hosts
    from onggi.state.servers import EMBEDDED
    from onggi.workspaces.ssh_hosts import current_address, saved_addresses

    if (address := current_address()) not in (EMBEDDED, *saved_addresses()):
        warn(f"outside this shell, ssh has no key for {address}; `onggi login {address}` saves it")
    path, included = ssh_config.path(), ssh_hosts.config_path()
    if ssh_config.with_ours(text := ssh_config.content(), included) == text:
        return True
    try:
        if not confirm(f"Include Onggi's hosts at the top of {path}?", yes=yes):
            return False
    except ConsentError:
        return False
    try:
        ssh_config.write(ssh_config.with_ours(ssh_config.content(), included))
    except OSError as error:
        raise OnggiError(
            f"cannot write {path}: {error.strerror}. "
            f"Make this its first line: {ssh_config.include_line(included)}"
        ) from None
    note(f"{path} now includes the hosts. `onggi ssh-config --remove` undoes that.")
    return True


def _remove() -> None:
    import shutil

    from onggi.state import ssh_config, ssh_hosts

    text, included = ssh_config.content(), ssh_hosts.config_path()
    if (theirs := ssh_config.without_ours(text, included)) != text:
        ssh_config.write(theirs)
    if included.parent.exists():
        shutil.rmtree(included.parent)
    note("Removed Onggi's ssh hosts.")
