"""Finds the files that a run's check (`--until`) names, by parsing the command. Nothing is run."""

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from onggi_worker.runs.plumbing import ask, is_ignored

# These programs examine the files that they are given. With the user's original in place of such a
# file, they could never pass.
_COMPILERS = ("cc", "gcc", "g++", "clang", "clang++", "rustc", "javac")
_EXAMINERS = (
    *("test", "[", "[[", "grep", "egrep", "rg", "wc", "jq"),
    *("ruff", "mypy", "pyright", "flake8", "pylint", "black", "eslint", "prettier", "shellcheck"),
    *("tsc", *_COMPILERS),
)
# Their configuration, and the tests that they compile, must still be the user's originals.
_RULES = re.compile(r"--(?:config(?:-file)?|rcfile|project|file|from-file)")
_SHORT_FOR_RULES = {
    **dict.fromkeys(("grep", "egrep", "rg", "jq"), r"-[A-Za-z]*f"),
    **dict.fromkeys(("tsc", "pyright"), "-p"),
    "eslint": "-c",
}
_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|check)[/_.-]|Tests?\.")
_ASSIGNMENT = re.compile(r"\w+=.*|export", re.DOTALL)
_BEFORE_A_PROGRAM = re.compile(r"[!{]|if|then|else|do|env|exec|npx|uv|run|python3?|-m|\w+=.*")
_SHELLS = ("sh", "bash", "dash", "zsh")
_SEPARATORS = "();|&\n`"
_SNIFFED_BYTES = 8000


def named_files(check: str, cwd: Path) -> list[Path]:
    """Returns the named files that exist and may be the user's own, with the targets of links."""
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
    """Yields each word that may name a file, paired with each folder that it may be relative to.

    Earlier folders stay candidates after a `cd`, since its effect ends with its subshell.
    """
    for words in _commands(script):
        for quoted in (each for each in words if "$(" in each or "`" in each):
            if quoted != script:  # Otherwise an unclosed substitution would recurse for ever.
                yield from _words(quoted, folders)
        program = next((each for each in words if not _BEFORE_A_PROGRAM.fullmatch(each)), "")
        if program == "cd":
            entered = (each / os.path.expanduser(words[-1]) for each in reversed(folders))
            folders = [*folders, *list(filter(os.path.isdir, entered))[:1]]
        elif program in _EXAMINERS:
            yield from itertools.product(_rule_files(program, words), folders)
        elif not all(map(_ASSIGNMENT.fullmatch, words)):
            yield from _operands(words, folders)


def _operands(words: list[str], folders: list[Path]) -> Iterator[tuple[str, Path]]:
    in_a_shell = any(os.path.basename(each) in _SHELLS for each in words)
    for earlier, word in itertools.pairwise(["", *words]):
        if in_a_shell and re.fullmatch(r"-[a-z]*c", earlier):
            yield from _words(word, folders)
        elif not earlier.endswith(">"):
            modules = _modules(word) if earlier == "-m" or "unittest" in words else ()
            yield from itertools.product([word, *modules], folders)


def _rule_files(examiner: str, words: list[str]) -> Iterator[str]:
    """Yields the words that name an examiner's configuration, or tests that it compiles."""
    short = _SHORT_FOR_RULES.get(examiner, "(?!)")
    for earlier, word in itertools.pairwise(words):
        is_rules = _RULES.fullmatch(earlier) or re.fullmatch(short, earlier)
        is_test = examiner in _COMPILERS and earlier not in ("-o", ">") and _TEST.search(word)
        if is_rules or is_test or _RULES.fullmatch(word.partition("=")[0]):
            yield word


def _modules(name: str) -> Iterator[str]:
    """The files that Python may mean by a name such as `tests.test_a.Case`."""
    parts = name.split(".") if re.fullmatch(r"\w[\w.]*", name) else []
    return (f"{'/'.join(parts[: count + 1])}.py" for count in range(len(parts)))


def _commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=f"{_SEPARATORS}<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if word.strip(_SEPARATORS) and word not in ("<(", ">("):
                words.append(word)
            else:
                yield words
                words = []
    except ValueError:  # A quote was left open, as by an apostrophe in a comment.
        pass
    yield words


def _is_own(path: Path) -> bool:
    """Whether the file is the user's, and not output of a build or install that may be redone."""
    if not os.access(path, os.R_OK):
        return False
    if not ask(path.parent, "check-ignore", f"./{path.name}"):
        return True
    with path.open("rb") as file:  # An ignored script may have been sent with `--include`.
        return b"\0" not in file.read(_SNIFFED_BYTES) and not is_ignored(path.parent)
