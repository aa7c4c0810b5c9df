"""Which command a session of the stock client runs.

`kimchi` loads the agent adapters, which are slow to import and not needed at boot. So these
functions import it only when they are called.
"""

from onggi_common.channel.framing import Message
from onggi_worker.arguments import directory, session_name


def acp_command(arguments: Message) -> list[str]:
    return _launch(arguments, "ACP")


async def terminal_command(arguments: Message) -> tuple[list[str], str | None]:
    """Returns the command and its agent. If Kimchi is not installed, that is a shell and None."""
    from onggi_common.agents.builtin.kimchi import Kimchi
    from onggi_worker.stock.kimchi import note_upload

    command = _launch(arguments, "PTY")
    await note_upload(directory(arguments))
    return command, Kimchi.name if Kimchi.program in command else None


def _launch(arguments: Message, mode: str) -> list[str]:
    from onggi_worker.stock.kimchi import launch

    yolo, uploaded = bool(arguments.get("yolo")), bool(arguments.get("uploaded"))
    return launch(session_name(arguments), directory(arguments), mode, yolo, uploaded)
