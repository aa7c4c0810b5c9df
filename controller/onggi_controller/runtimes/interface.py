"""What the reconciler asks of a runtime. Every verb is safe to repeat, also after a crash.

A runtime knows sandboxes, not workspaces: a warm sandbox runs before it has an owner. Of several
replicas, one at a time acts on a sandbox, but any may observe and dial it.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message

Service = Literal["sidekick", "worker", "ssh"]


class RuntimeFailedError(Exception):
    """A verb failed, and trying again will not help. The text is for the workspace's owner."""


class NoRoomForVolumeError(RuntimeFailedError):
    """A quota refused a volume, and deleting other volumes would make room for it."""

    def __init__(self, message: str, lacking_bytes: int) -> None:
        super().__init__(message)
        self.lacking_bytes = lacking_bytes  # 0 where only their number is limited


@dataclass(frozen=True)
class SandboxShape:
    cpu_millicores: int
    memory_bytes: int
    disk_bytes: int

    @property
    def scratch_bytes(self) -> dict[str, int]:
        """These count as memory, and must leave some for programs even when all are full."""
        shares = {"tmp": 2, "shm": 4, "run": 32}
        return {name: self.memory_bytes // share for name, share in shares.items()}


class State(enum.Enum):
    STARTING = enum.auto()
    RUNNING = enum.auto()  # its services can be dialled
    STOPPED = enum.auto()  # the volume is there and nothing runs
    GONE = enum.auto()  # there is no volume
    UNKNOWN = enum.auto()  # the runtime cannot tell just now, so nothing may be concluded


@dataclass(frozen=True)
class Observation:
    state: State
    # Why it is not running, for the owner: what it waits for, or what ended it.
    reason: str = ""
    # This differs between any two starts, so that each start has to prove its own fence.
    instance: str = ""
    # The machine restarted, or stopped the sandbox to save its disk. It is not restarted then.
    rebooted: bool = False


@dataclass(frozen=True)
class Volume:
    sandbox_id: str
    # The workspace that it was last assigned to. This is empty for a warm sandbox, and for an old
    # volume that has not been started since volumes were first marked.
    workspace_id: str
    empty: bool = False
    restores: int = 0  # how often its workspace had left the trash when it last started


class Runtime(Protocol):
    async def open(self, on_change: Callable[[str], None]) -> None:
        """Adopt what is running. Report the id of each such sandbox, and of any that changes."""

    async def close(self) -> None:
        """Release the runtime's resources, and leave every sandbox as it is."""

    async def refusal(self) -> str | None:
        """Why no workspace can be made now, with the next step; None when one can."""

    def lacks_disk(self) -> bool:
        """Whether a disk that all volumes share is short of room, or is about to be."""

    def edition(self) -> str:
        """Changes whenever new sandboxes would differ from old ones, which retires warm ones."""

    def closed(self) -> Message:
        """The addresses and ports that sidekicks must never open, as their `closed` setting."""

    async def observe(self, sandbox_id: str) -> Observation: ...

    async def create_volume(self, sandbox_id: str, shape: SandboxShape) -> None: ...

    async def start(self, sandbox_id: str, shape: SandboxShape, *, bare: bool = False) -> None:
        """Start the sandbox on its existing volume, unless it is running.

        A `bare` sandbox does not run on its own system, though it can see it.
        """

    def has_image(self, key: str) -> bool:
        """Whether `adopt_system` needs nothing but this key."""

    async def adopt_system(self, sandbox_id: str, folders: list[str], key: str = "") -> None:
        """Have a stopped sandbox next start on the system that its worker has unpacked.

        `folders` are those at the system's top. A `key` says that it is an image and nothing more,
        so that other sandboxes may share it.
        """

    async def assign(self, volume: Volume) -> None:
        """Mark the running sandbox, and permanently its volume, as holding someone's work.

        An `empty` volume has an owner, but gets none of their files until it is assigned again.
        """

    async def volumes(self) -> list[Volume]:
        """List every volume, whether or not the store knows it."""

    async def stop(self, sandbox_id: str) -> None:
        """End all of its processes and keep its volume."""

    async def destroy(self, sandbox_id: str) -> None:
        """Stop it and delete its volume."""

    async def dial(self, sandbox_id: str, service: Service) -> Channel:
        """Connect to one of its services, or raise OSError."""
