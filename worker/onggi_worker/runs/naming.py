"""Which files a check names, read from its words. Nothing is run to find out."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from onggi_worker.runs.plumbing import ask, is_ignored

# These judge a file by itself. With the user's version in its place, they could never pass.
_EXAMINERS = (
    *("test", "[", "[[", "grep", "egrep", "rg", "wc", "jq"),
    *("ruff", "mypy", "pyright", "flake8", "pylint", "black", "eslint", "prettier", "shellcheck"),
    *("tsc", "cc", "gcc", "g++", "clang", "rustc", "javac"),
)
_BEFORE_A_PROGRAM = re.compile(r"[!{]|if|then|else|do|env|exec|npx|uv|run|python3?|-m|\w+=.*")
_SHELLS = ("sh", "bash", "dash", "zsh")
_SEPARATORS = "();|&\n`"
_SNIFFED_BYTES = 8000


def named_files(check: str, cwd: Path) -> list[Path]:
    """Those that exist and could be the user's own. A link brings its target along."""
    found: dict[Path, None] = {}
    for word, folder in _words(check, [cwd]):
        # As in `--config=a.ini` and `test_a.py::test_b`.
        for name in {word, word.partition("=")[2], word.partition("::")[0]} - {""}:
            name = os.path.expanduser(re.sub(r"^\$\{?PWD\}?/", "", name))
            for match in (name, *sorted(glob.glob(name, root_dir=folder))):
                if os.path.isfile(path := folder / match):
                    found |= dict.fromkeys((path.parent.resolve() / path.name, path.resolve()))
    return [path for path in found if path.is_relative_to(Path.home().resolve()) and _is_own(path)]


def _words(script: str, folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """Each word that may name a file, with each folder so far, as a `cd` ends with its subshell."""
    for words in _commands(script):
        for quoted in (each for each in words if "$(" in each):
            yield from _words(quoted, folders)
        program = next((each for each in words if not _BEFORE_A_PROGRAM.fullmatch(each)), "")
        if program == "cd":
            entered = (each / os.path.expanduser(words[-1]) for each in reversed(folders))
            folders = [*folders, *list(filter(os.path.isdir, entered))[:1]]
        elif program not in _EXAMINERS:
            in_a_shell = any(os.path.basename(each) in _SHELLS for each in words)
            for earlier, word in zip(["", *words], words, strict=False):
                if in_a_shell and re.fullmatch(r"-[a-z]*c", earlier):
                    yield from _words(word, folders)
                elif not earlier.endswith(">"):
                    yield from ((word, each) for each in folders)


def _commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=f"{_SEPARATORS}<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if word.strip(_SEPARATORS):
                words.append(word)
            else:
                yield words
                words = []
    except ValueError:  # A quote was left open, as by an apostrophe in a comment.
        pass
    yield words


def _is_own(path: Path) -> bool:
    """Not what a build or an install made, which the check may well need anew."""
    if not os.access(path, os.R_OK):
        return False
    if not ask(path.parent, "check-ignore", f"./{path.name}"):
        return True
    with path.open("rb") as file:  # An ignored script may have come by `--include`.
        return b"\0" not in file.read(_SNIFFED_BYTES) and not is_ignored(path.parent)
