"""Workspaces as bubblewrap sandboxes on the controller's own machine."""

from onggi_controller.runtimes.local.runtime import LocalRuntime

__all__ = ["LocalRuntime"]
