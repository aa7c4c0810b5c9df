"""Short words for times, outcomes and quotas, shared by commands and the browser."""

from datetime import datetime

from onggi.records import Session, Usage, Workspace

_AGES = (("d", 86400), ("h", 3600), ("m", 60))
_QUOTAS = {
    "Sandboxes": ("workspaces", 1),
    "CpuMillicores": ("CPU", 1000),
    "RamBytes": ("GiB memory", 2**30),
    "PvcSizeBytes": ("GiB disk", 2**30),
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


def last_active(subject: Workspace | Session, now: float) -> str:
    if isinstance(subject, Session):
        times = [subject.last_activity_at]
    else:
        times = [subject.created_at, *(each.last_activity_at for each in subject.sessions)]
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
    """Whose it is, if it is not the user's own."""
    if workspace.role == "owner":
        return ""
    return f"{workspace.owner} (read-only)" if workspace.role == "watcher" else workspace.owner


def deletion_question(workspace: Workspace) -> str:
    running = sum(each.alive for each in workspace.sessions)
    sessions = f" and end its {counted(running, 'running session')}" if running else ""
    return f"Delete {workspace.name} ({workspace.id[:8]}) with all of its files{sessions}?"


def quota(usage: Usage) -> str:
    def amount(kind: str, unit: int) -> str:
        figures = (usage.used[kind], usage.limits.get(kind))
        return "/".join(f"{round(each / unit, 2):g}" for each in figures if each is not None)

    parts = (f"{amount(kind, unit)} {noun}" for kind, (noun, unit) in _QUOTAS.items())
    return " · ".join(counted(1, "workspace") if each == "1 workspaces" else each for each in parts)


def state_note(workspace: Workspace) -> str:
    """What keeps it awake, what it waits for, or why it stopped."""
    if workspace.status == "ready" and workspace.held_awake_by:
        return f"held awake by {', '.join(workspace.held_awake_by)}"
    if workspace.status == "ready" and workspace.last_stop and not workspace.message:
        return f"last stop: {workspace.last_stop}"
    return workspace.message


def busy_with(workspace: Workspace) -> str:
    """What stopping it would cut short, if anything."""
    if workspace.status != "ready":
        return ""
    working = [each.name for each in workspace.sessions if each.agent_state == "working"]
    return ", ".join(workspace.held_awake_by or [f"the agent in {name}" for name in working])


def hibernation_question(workspace: Workspace) -> str:
    return f"{workspace.name} is busy with {busy_with(workspace)}. End that, and hibernate it?"
