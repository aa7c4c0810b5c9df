"""The list of subcommands. Only the one that is run is imported and built."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from onggi.commands.options import refusing_empty_values

# The help shows these groups in this order. Each entry names a module here, and in it a function
# or a `Typer` of further subcommands.
_GROUPS = {
    "Move work there and back": {
        "teleport": "teleport.teleport",
        "pull": "pull.pull",
        "sync": "sync.app",
    },
    "Work in a workspace": {
        "attach": "attach.attach",
        "exec": "shell.exec_command",
        "terminal": "shell.terminal",
        "forward": "forward.forward",
        "console": "console.console",
        "code": "code.code",
        "ssh-config": "ssh_config.configure_ssh",
    },
    "Manage workspaces": {
        "remote-sessions": "workspaces.remote_sessions",
        "rename": "workspaces.rename",
        "share": "share.share",
        "hibernate": "hibernation.hibernate",
        "wake": "hibernation.wake",
        "delete": "trash.delete",
        "trash": "trash.trash",
        "restore": "trash.restore",
        "snapshot": "snapshots.snapshot",
        "snapshots": "snapshots.app",
        "fork": "snapshots.fork",
    },
    "Automate": {
        "run": "run.run",
        "runs": "runs.app",
        "usage": "usage.usage",
        "acp": "acp.acp",
    },
    "Templates, network and credentials": {
        "init": "init.init",
        "validate": "template.validate",
        "schema": "template.schema",
        "egress": "egress.app",
        "secret": "secret.app",
        "git-token": "git_token.app",
        "model-key": "model_key.app",
    },
    "Servers": {
        "doctor": "doctor.doctor",
        "login": "server.login",
        "servers": "servers.app",
        "serve": "server.serve",
        "down": "server.down",
        "admin": "server.admin",
    },
    "The stock Kimchi client": {
        "env": "env.env",
        "kimchi-key": "kimchi_key.app",
    },
}
_HOMES = {name: home for group in _GROUPS.values() for name, home in group.items()}
# Other tools teach these names, which are too unlike ours for a spelling suggestion.
_GUESSES = {
    **dict.fromkeys(("list", "ls", "ps"), "remote-sessions"),
    **dict.fromkeys(("rm", "remove"), "delete"),
    **dict.fromkeys(("shell", "ssh"), "terminal"),
    **dict.fromkeys(("create", "push", "up"), "teleport"),
}


class OnDemand(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Catalogue()
        super().__init__(**settings)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in _GUESSES and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'. Did you mean '{_GUESSES[args[0]]}'?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _HOMES))
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), _summary(self.commands[n])) for n in names])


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
        built = typer.main.get_group(holder).commands[name]
        for each in getattr(built, "commands", {}).values():
            each.short_help = _summary(each)
        return refusing_empty_values(built)


def _summary(command: Any) -> str:
    """Gives the first sentence of its help. The library would cut a long one short with "..."."""
    return str(command.get_short_help_str(limit=sys.maxsize))


def _parsing(name: str) -> dict[str, Any]:
    if name in ("teleport", "run"):
        from onggi.commands.teleport import WithCommand

        return {"cls": WithCommand}
    if name == "admin":
        passed_on = {"allow_extra_args": True, "ignore_unknown_options": True}
        return {"add_help_option": False, "context_settings": passed_on}
    return {}
