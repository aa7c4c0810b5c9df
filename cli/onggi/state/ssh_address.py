"""`ssh://[USER@]HOST[:PORT][/PATH/TO/onggi]`. No part of it can be read as an option of ssh."""

import re
from dataclasses import dataclass
from typing import Self

from onggi.errors import UsageError

# The pattern is strict, since ssh puts the user and the host unquoted into a ProxyCommand.
_SHAPE = re.compile(
    r"(?i:ssh)://(?:(?P<user>\w[\w.@+-]*)@)?"
    r"(?:(?P<name>\w[\w.+-]*)|\[(?P<literal>[0-9A-Fa-f:.]+)\])"
    r"(?::(?P<port>[1-9]\d{0,4}))?(?P<program>/.+)?",
    re.ASCII,
)
_MOST_CHARACTERS = 1024


@dataclass(frozen=True)
class SshAddress:
    host: str
    user: str | None = None
    port: int | None = None
    program: str | None = None  # Without it, `onggi` is searched for on the box.

    @classmethod
    def parse(cls, text: str) -> Self:
        found = len(text) <= _MOST_CHARACTERS and text.isprintable() and _SHAPE.fullmatch(text)
        if not found or int(found["port"] or 0) > 65535:
            raise UsageError(
                "a box's address looks like ssh://user@host, ssh://user@host:2222 "
                "or ssh://alias, with no password"
            )
        port = int(found["port"]) if found["port"] else None
        return cls(found["name"] or found["literal"], found["user"], port, found["program"])

    def __str__(self) -> str:
        user = f"{self.user}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"ssh://{user}{host}{f':{self.port}' if self.port else ''}{self.program or ''}"

    def ssh_arguments(self) -> list[str]:
        """Any part that the address leaves out comes from the user's ssh config."""
        user = ["-l", self.user] if self.user else []
        port = ["-p", str(self.port)] if self.port else []
        return [*user, *port, "--", self.host]
