"""Finds the local secrets that a conversation may quote, but that no pattern would recognise."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from onggi.conversations.selection import SelectedAgent
from onggi.credentials.secret_files import SecretFiles
from onggi.credentials.secret_values import FoundSecret
from onggi.git.ignored import Ignores
from onggi.git.queries import repository_root
from onggi.state.failures import reported
from onggi_common.sync.listing import Entry, Kind

_PATH = re.compile(rb"[\w./@+\x80-\xff-]+")


def known_secrets(
    agent: SelectedAgent, held_back: Sequence[str], text: bytes
) -> Iterator[FoundSecret]:
    """Gives the secrets of held-back files and of ignored files that `text` names.

    The model's key is among them too.
    """
    root = repository_root(agent.cwd) or agent.cwd
    credentials = SecretFiles(root)
    for path in held_back:
        yield from credentials.values(path)
    named = dict.fromkeys(_files_named(text, root, agent.cwd), Entry(Kind.FILE))
    with reported():
        ignored = Ignores(str(root)).ignored_by_git(named)
    for path in ignored.difference(held_back):
        if credentials.is_named(path) or credentials.secrets(path):
            yield from credentials.values(path)
    if agent.access and agent.access.key:
        yield FoundSecret("a token", agent.access.key.encode())


def _files_named(text: bytes, root: Path, cwd: Path) -> Iterator[str]:
    """Gives the project's files that the text names.

    Other files are left out, since a sandbox may have written the text to test its guesses.
    """
    words = {os.fsdecode(each) for each in set(_PATH.findall(text.replace(bytes(root), b" .")))}
    top = os.path.join(root, "")
    for folder in {root, cwd}:
        for word in words:
            path = os.path.normpath(os.path.join(folder, word.rstrip(".")))
            if path.startswith(top) and os.path.isfile(path) and os.path.realpath(path) == path:
                yield path.removeprefix(top)
