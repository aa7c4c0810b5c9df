"""Which program a new session runs."""

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_worker.arguments import directory, is_text, session_name


def given_command(arguments: Message) -> list[str] | None:
    command: list[str] | None = arguments.get("command")
    if command is not None and not (
        isinstance(command, list) and command and command[0] and all(map(is_text, command))
    ):
        raise CallError("invalid", "command must be a program and its arguments, with no NUL")
    return command


def kimchi_command(arguments: Message, mode: str) -> list[str]:
    from onggi_worker.stock.kimchi import launch  # Slow, and not needed to boot.

    yolo, uploaded = bool(arguments.get("yolo")), bool(arguments.get("uploaded"))
    return launch(session_name(arguments), directory(arguments), mode, yolo, uploaded)
