"""Exclude patterns, with rsync's meaning."""

import fnmatch
import re
from collections.abc import Sequence

_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+[^\]]*\]|.", re.DOTALL)


class Patterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._expression = re.compile("|".join(map(_expression, patterns)) or "(?!)", re.DOTALL)

    def match(self, path: str, is_folder: bool) -> bool:
        return self._expression.search(f"/{path}/" if is_folder else f"/{path}") is not None


def _expression(pattern: str) -> str:
    """Gives a regular expression that matches "/a/b" for a file and "/a/b/" for a folder."""
    if pattern.endswith("/***"):  # This means a folder and all of its contents.
        pattern = pattern.removesuffix("***")
    pattern = pattern.removeprefix("**/")
    body = "".join(map(_token, _TOKEN.findall(pattern.strip("/"))))
    start = "^/" if pattern.startswith("/") else "/"
    end = "/" if pattern.endswith("/") else "/?"
    return rf"{start}{body}(?<!/){end}\Z"


def _token(token: str) -> str:
    if token[0] == "*":
        return "[^/]*" if token == "*" else ".*"
    if token == "?":
        return "[^/]"
    if token[0] == "[" and token != "[":
        negated = re.sub(r"^\[\^", "[!", token)
        return "(?!/)" + fnmatch.translate(negated)[:-2]  # The slice removes its end anchor.
    return re.escape(token[-1])
