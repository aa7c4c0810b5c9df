"""Validates a call's arguments. Each function returns the value, or raises a CallError."""

import math
import os
import re

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message

_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")


def is_text(value: object) -> bool:
    """Whether this can be a path or a program's argument."""
    try:
        return isinstance(value, str) and b"\0" not in os.fsencode(value)
    except UnicodeEncodeError:
        return False


def text(arguments: Message, field: str) -> str:
    if not (value := arguments.get(field)) or not is_text(value):
        raise CallError("invalid", f"{field} must be text that is not empty and has no NUL")
    return str(value)


def optional_text(arguments: Message, field: str) -> str | None:
    return None if arguments.get(field) in (None, "") else text(arguments, field)


def integer(arguments: Message, field: str) -> int:
    if type(value := arguments.get(field)) is not int:
        raise CallError("invalid", f"{field} must be a whole number")
    return value


def session_name(arguments: Message) -> str:
    if not _NAME.fullmatch(name := text(arguments, "name")):
        raise CallError("invalid", "a session's name is 1 to 128 letters, digits, - or _")
    return name


def directory(arguments: Message) -> str:
    """Returns `cwd`, resolved from the home directory, with no trailing slash."""
    return os.path.normpath(os.path.join(os.environ["HOME"], text(arguments, "cwd")))


def given_command(arguments: Message) -> list[str] | None:
    command: list[str] | None = arguments.get("command")
    if command is not None and not (
        isinstance(command, list) and command and command[0] and all(map(is_text, command))
    ):
        raise CallError("invalid", "command must be a program and its arguments, with no NUL")
    return command


def amount(arguments: Message, field: str, least: float = math.ulp(0)) -> float | None:
    """Returns an optional number, which by default must be above zero."""
    value: float | None = arguments.get(field)
    if value is not None and not (type(value) in (int, float) and least <= value < 2**63):
        raise CallError("invalid", f"{field} must be a positive number")
    return value
