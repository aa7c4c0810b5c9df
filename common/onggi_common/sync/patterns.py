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
    """Matches "/a/b" for a file and "/a/b/" for a folder."""
    if pattern.endswith("/***"):  # a folder with all in it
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
        return "(?!/)" + fnmatch.translate(negated)[:-2]  # without its end anchor
    return re.escape(token[-1])
