"""Describes workspaces, sessions and quotas in a few words, for the commands and the picker."""

from collections.abc import Sequence
from datetime import datetime

from onggi.api.models import Session, TrashedWorkspace, Usage, Workspace
from onggi.text import counted, local_time

_AGES = (("d", 86400), ("h", 3600), ("m", 60))
_QUOTAS = {
    "Sandboxes": ("workspaces", 1),
    "CpuMillicores": ("CPU", 1000),
    "RamBytes": ("GiB memory", 2**30),
    "PvcSizeBytes": ("GiB disk", 2**30),
}


def last_active(subject: Workspace | Session, now: float) -> str:
    if isinstance(subject, Session):
        times = [subject.last_activity_at]
    else:
        # A service's log says nothing of when the workspace was last worked in.
        times = [each.last_activity_at for each in subject.sessions if not each.startup]
        times.append(subject.created_at)
    age = now - max(datetime.fromisoformat(each).timestamp() for each in times)
    return next((f"{int(age // size)}{unit} ago" for unit, size in _AGES if age >= size), "now")


def outcome(session: Session, workspace: Workspace) -> str:
    if workspace.asleep and session.exit_code is None:
        return "asleep"
    if session.alive:
        return session.agent_state or "running"
    if session.out_of_memory:
        return "out of memory"
    return "ended" if session.exit_code is None else f"exit {session.exit_code}"


def sharer(workspace: Workspace) -> str:
    """Names the owner, unless that is the user."""
    if workspace.role == "owner":
        return ""
    return f"{workspace.owner} (read-only)" if workspace.role == "watcher" else workspace.owner


def deletion_question(chosen: Sequence[Workspace | TrashedWorkspace], kept_days: float) -> str:
    names = ", ".join(f"{each.name} ({each.id[:8]})" for each in chosen)
    its, it = ("its", "It") if len(chosen) == 1 else ("their", "They")
    live = [each for each in chosen if isinstance(each, Workspace)]
    running = sum(session.alive for each in live for session in each.sessions)
    sessions = f" and end {its} {counted(running, 'running session')}" if running else ""
    if not kept_days:
        return f"Destroy {names} with all of {its} files{sessions}? That cannot be undone."
    days = f"{kept_days:g} day{'s' * (kept_days != 1)}"
    return f"Delete {names}{sessions}? {it} can be restored for {days}."


def deletion(name: str, trashed: TrashedWorkspace | None) -> str:
    if not trashed:
        return f"Deleted {name} for good."
    return (
        f"Deleted {name}. `onggi restore {trashed.id[:8]}` brings it back from the trash until "
        f"{local_time(trashed.purge_at)}, unless its room is needed."
    )


def in_the_trash(trashed: TrashedWorkspace) -> str:
    return f"{trashed.name} is in the trash; `onggi restore {trashed.id[:8]}` brings it back."


def quota(usage: Usage) -> str:
    def amount(kind: str, unit: int) -> str:
        figures = (usage.used[kind], usage.limits.get(kind))
        return "/".join(f"{round(each / unit, 2):g}" for each in figures if each is not None)

    parts = (f"{amount(kind, unit)} {noun}" for kind, (noun, unit) in _QUOTAS.items())
    return " · ".join(counted(1, "workspace") if each == "1 workspaces" else each for each in parts)


def state_note(workspace: Workspace) -> str:
    """Says what keeps it awake, what it waits for, or why it stopped."""
    if workspace.status == "ready" and workspace.held_awake_by and not workspace.message:
        return f"held awake by {', '.join(workspace.held_awake_by)}"
    if workspace.status == "ready" and workspace.last_stop and not workspace.message:
        return f"last stop: {workspace.last_stop}"
    return workspace.message


def busy_with(workspace: Workspace) -> str:
    """Names what a stop would cut short, if anything."""
    if workspace.status != "ready":
        return ""
    working = [each.name for each in workspace.sessions if each.agent_state == "working"]
    return ", ".join(workspace.held_awake_by or [f"the agent in {name}" for name in working])


def hibernation_question(workspace: Workspace) -> str:
    return f"{workspace.name} is busy with {busy_with(workspace)}. End that, and hibernate it?"
