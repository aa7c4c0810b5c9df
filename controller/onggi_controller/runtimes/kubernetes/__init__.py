"""Workspaces as pods, each with a volume claim and a Secret for its channel."""

from onggi_controller.runtimes.kubernetes.runtime import KubernetesRuntime

__all__ = ["KubernetesRuntime"]
