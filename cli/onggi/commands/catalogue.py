"""The list of subcommands. Only the one that is run is imported and built."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from onggi.commands.options import refusing_empty_values

# In the order of the help. Each is a function, or a `Typer` of further subcommands.
_HOMES = {
    "teleport": "teleport.teleport",
    "pull": "pull.pull",
    "run": "run.run",
    "usage": "usage.usage",
    "acp": "acp.acp",
    "attach": "attach.attach",
    "remote-sessions": "workspaces.remote_sessions",
    "exec": "shell.exec_command",
    "terminal": "shell.terminal",
    "ssh-config": "ssh_config.configure_ssh",
    "code": "code.code",
    "forward": "forward.forward",
    "console": "console.console",
    "hibernate": "hibernation.hibernate",
    "wake": "hibernation.wake",
    "snapshot": "snapshots.snapshot",
    "fork": "snapshots.fork",
    "share": "share.share",
    "rename": "workspaces.rename",
    "delete": "trash.delete",
    "trash": "trash.trash",
    "restore": "trash.restore",
    "init": "init.init",
    "validate": "template.validate",
    "schema": "template.schema",
    "doctor": "doctor.doctor",
    "login": "server.login",
    "env": "env.env",
    "serve": "server.serve",
    "down": "server.down",
    "admin": "server.admin",
    "sync": "sync.app",
    "runs": "runs.app",
    "snapshots": "snapshots.app",
    "servers": "servers.app",
    "secret": "secret.app",
    "git-token": "git_token.app",
    "model-key": "model_key.app",
    "kimchi-key": "kimchi_key.app",
    "egress": "egress.app",
}


class OnDemand(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Catalogue()
        super().__init__(**settings)


class _Catalogue(Mapping[str, Any]):
    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)

    def __getitem__(self, name: str) -> Any:
        module, _, attribute = _HOMES[name].partition(".")
        command = getattr(import_module(f"onggi.commands.{module}"), attribute)
        holder = typer.Typer(rich_markup_mode=None)
        if isinstance(command, typer.Typer):
            holder.add_typer(command, name=name)
        else:
            holder.command(name, **_parsing(name))(command)
        return refusing_empty_values(typer.main.get_group(holder).commands[name])


def _parsing(name: str) -> dict[str, Any]:
    if name in ("teleport", "run"):
        from onggi.commands.teleport import WithCommand

        return {"cls": WithCommand}
    if name == "admin":
        passed_on = {"allow_extra_args": True, "ignore_unknown_options": True}
        return {"add_help_option": False, "context_settings": passed_on}
    return {}
