"""Onggi: remote coding sessions in sandboxes that you host.

The SDK's names load on first use, since every command and every ssh connection imports this file.
"""

TYPE_CHECKING = False  # spares the import of `typing`
if TYPE_CHECKING:
    from onggi.api.models import Session, Share, Snapshot, TrashedWorkspace, Workspace
    from onggi.api.run_models import Event, Run, UsageRow
    from onggi.errors import (
        ApiError,
        CommandError,
        CommandTimeoutError,
        ConsentError,
        OnggiError,
        UnreachableError,
        UsageError,
    )
    from onggi.sdk.asynchronous import AsyncClient, AsyncProcess, AsyncSandbox
    from onggi.sdk.client import Client
    from onggi.sdk.files import Entry
    from onggi.sdk.processes import Chunk, Process, Result
    from onggi.sdk.sandboxes import Sandbox
    from onggi.transfer.pull.outcome import Report
    from onggi.transfer.sync.summary import Summary

__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncProcess",
    "AsyncSandbox",
    "Chunk",
    "Client",
    "CommandError",
    "CommandTimeoutError",
    "ConsentError",
    "Entry",
    "Event",
    "OnggiError",
    "Process",
    "Report",
    "Result",
    "Run",
    "Sandbox",
    "Session",
    "Share",
    "Snapshot",
    "Summary",
    "TrashedWorkspace",
    "UnreachableError",
    "UsageError",
    "UsageRow",
    "Workspace",
]

_HOMES = {
    "errors": "ApiError CommandError CommandTimeoutError ConsentError OnggiError "
    "UnreachableError UsageError",
    "transfer.pull.outcome": "Report",
    "api.models": "Session Share Snapshot TrashedWorkspace Workspace",
    "api.run_models": "Event Run UsageRow",
    "sdk.asynchronous": "AsyncClient AsyncProcess AsyncSandbox",
    "sdk.client": "Client",
    "sdk.files": "Entry",
    "sdk.processes": "Chunk Process Result",
    "sdk.sandboxes": "Sandbox",
    "transfer.sync.summary": "Summary",
}

if not TYPE_CHECKING:  # or a misspelt name would pass a type check

    def __getattr__(name):
        from importlib import import_module

        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"onggi.{module}"), name)
        raise AttributeError(f"module 'onggi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
