"""How far each part has come. Its own program writes this, and anyone may read it.

A step's progress is also kept on the volume, so that a wake or a fork knows what is done.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from onggi_worker.startup import plan
from onggi_worker.system import proc

# A service is `done` while it is ready. A part is `closed` if the user has closed its tab.
State = Literal["waiting", "running", "done", "failed", "closed"]


@dataclass(frozen=True)
class Progress:
    part: str = ""
    state: State = "done"
    message: str = ""
    exit_code: int = 0
    output: str = ""  # After a failure, the last that the part printed.
    completed: int = 0  # How many of a step's commands have succeeded.

    @property
    def is_over(self) -> bool:
        """Whether nothing need wait for it."""
        return self.state in ("done", "closed")


def title(part: str) -> str:
    return f"the template's {part}" if part in plan.STEPS else f"the service {part}"


def record(progress: Progress) -> None:
    folders = [plan.in_memory(), *([plan.on_volume()] if progress.part in plan.STEPS else [])]
    for folder in folders:
        with contextlib.suppress(OSError):  # Either may be full, and the other then serves.
            plan.write(folder / f"{progress.part}.progress", asdict(progress))


def recorded(part: str) -> Progress:
    for folder in (plan.in_memory(), plan.on_volume()):
        with contextlib.suppress(TypeError):
            if _is_valid(found := Progress(**plan.read(folder / f"{part}.progress"))):
                return replace(found, part=part)
    return Progress(part, "waiting")


def _is_valid(found: Progress) -> bool:
    return (
        found.state in get_args(State)
        and type(found.message) is type(found.output) is str
        and type(found.exit_code) is type(found.completed) is int
    )


def expect(part: str, pid: int | None) -> None:
    """Names the part's program, so that its death is noticed. None is for one that we end."""
    plan.write(plan.in_memory() / f"{part}.pid", pid and [pid, proc.started_at(pid)])


def of(part: str) -> Progress:
    """What is recorded, unless the program has died without a word."""
    # The order of these reads matters, since the program may end or be replaced between them.
    program = plan.read(path := plan.in_memory() / f"{part}.pid")
    match program:
        case [int(pid), started] if not started or proc.started_at(pid) != started:
            last = recorded(part)
            finished = part in plan.STEPS and last.state in ("done", "failed")
            if finished or last.state == "closed" or plan.read(path) != program:
                return last
            return replace(last, state="failed", message=f"{title(part)} was killed", exit_code=1)
    return recorded(part)


def overall(parts: Iterable[str]) -> Progress:
    """The first part that has failed, or else the first that is not over, or else `done`."""
    pending = [each for each in map(of, parts) if not each.is_over]
    return min(pending, key=lambda each: each.state != "failed", default=Progress())


def of_all() -> Progress:
    """As `overall`, but for a tab that returns at a boot, just before the plan does."""
    return overall(parts) if (parts := plan.load().tabs) else Progress(state="waiting")


def note_grant() -> None:
    with contextlib.suppress(OSError):
        plan.write(plan.in_memory() / "granted", True)


def take_grant() -> bool:
    """Whether the owner has allowed a host since the last call."""
    try:
        (plan.in_memory() / "granted").unlink()
    except OSError:
        return False
    return True
