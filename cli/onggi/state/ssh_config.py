"""Edits Onggi's lines in the user's ~/.ssh/config, and asks ssh how it reads that file.

Our Include comes first, since ssh takes the first value of an option. SendEnv accumulates instead,
so if the file uses it, a block at the end cancels it for workspaces.
"""

import fnmatch
import glob
import os
import re
import subprocess
import tempfile
from pathlib import Path

from onggi.errors import OnggiError
from onggi.state.ssh_hosts import record_path

_MARK = b"# Added by `onggi ssh-config`"
_BOM = b"\xef\xbb\xbf"
_NO_ENVIRONMENT = (_MARK, b"Host onggi-*", b"  SendEnv -*")
# No workspace has this alias, so only the user's wildcards apply to it.
_ANY_WORKSPACE = "onggi-.any"
_WORD = re.compile(r"\"[^\"]*\"|'[^']*'|\S+")
_LOCALE = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+")


def path() -> Path:
    return Path.home() / ".ssh" / "config"


def content() -> bytes:
    try:
        return path().read_bytes()
    except FileNotFoundError:
        return b""


def own_aliases() -> set[str]:
    """Gives the user's own host aliases, also from the files that their config includes."""
    aliases: set[str] = set()
    waiting, seen = [str(path())], {os.path.realpath(record_path().with_name("config"))}
    while waiting:
        if (file := os.path.realpath(waiting.pop())) in seen or not os.path.isfile(file):
            continue
        seen.add(file)
        text = os.fsdecode(Path(file).read_bytes())
        aliases.update(word.lower() for word in _arguments("host", text))
        for pattern in _arguments("include", text):
            found = glob.glob(os.path.expanduser(pattern), root_dir=path().parent)
            waiting += [os.path.join(path().parent, each) for each in found]
    return aliases


def _arguments(keyword: str, text: str) -> list[str]:
    lines = re.findall(rf"(?im)^[ \t]*{keyword}[ \t=]+(.*)", text)
    return [word.strip("\"'") for line in lines for word in _WORD.findall(line)]


def include_line(included: Path) -> str:
    return f'Include "{included}"'


def without_ours(text: bytes, included: Path) -> bytes:
    target = re.escape(os.fsencode(included))
    include = rb'(?im)(?:^|(?<=%s))[ \t]*include[ \t=]+"?%s"?[ \t]*(?:\r?\n|\Z)' % (_BOM, target)
    block = rb"\r?\n".join(map(re.escape, _NO_ENVIRONMENT))
    # The block stays if the user has put settings below it, since those need its Host line.
    unshared = rb"\r?\n%s\r?\n(?=(?:\s|#.*\n)*(?:\Z|(?i:host|match)[\s=]))" % block
    parts = re.split(unshared, re.sub(include, b"", text))
    kept = parts[0]
    for part in parts[1:]:
        kept += part if not part or kept.endswith(b"\n") else _line_ending(text) + part
    return kept


def with_ours(text: bytes, included: Path) -> bytes:
    end, theirs = _line_ending(text), without_ours(text, included)
    bom = _BOM if theirs.startswith(_BOM) else b""
    ours = bom + os.fsencode(include_line(included)) + end + theirs.removeprefix(bom)
    if re.search(rb"(?im)^\s*sendenv\b", theirs) or _sent_variables(
        _settings(theirs, _ANY_WORKSPACE)
    ):
        ours += end + end.join(_NO_ENVIRONMENT) + end
    return ours


def _line_ending(text: bytes) -> bytes:
    return b"\r\n" if text.partition(b"\n")[0].endswith(b"\r") else b"\n"


def write(text: bytes) -> None:
    """Writes in place, which keeps the file's mode, owner and links."""
    path().parent.mkdir(mode=0o700, exist_ok=True)
    with open(os.open(path(), os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        # The file is extended first, so that a full disk stops us before anything is overwritten.
        file.write(b"\n" * (len(text) - file.seek(0, os.SEEK_END)))
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        file.write(text)
        file.truncate()


def refuse_leaks(alias: str) -> None:
    """Refuses SendEnv and RemoteForward, which accumulate and so cannot be overridden."""
    settings = _settings(content(), alias)
    patterns = _sent_variables(settings)
    sent = [n for n in os.environ if any(fnmatch.fnmatchcase(n, each) for each in patterns)]
    leaks = [f"SendEnv {name}" for name in sent if not _LOCALE.fullmatch(name)]
    leaks += [f"RemoteForward {value}" for name, value in settings if name == "remoteforward"]
    if leaks:
        raise OnggiError(
            f"{path()} would give the sandbox of {alias} {', '.join(leaks)}. "
            "Add `!onggi-*` to the Host line above that setting, as in `Host * !onggi-*`"
        )


def _sent_variables(settings: list[tuple[str, str]]) -> list[str]:
    return [value for name, value in settings if name == "sendenv"]


def _settings(text: bytes, alias: str) -> list[tuple[str, str]]:
    if not text:
        return []
    with tempfile.NamedTemporaryFile() as config:
        config.write(text)
        config.flush()
        asked = ["ssh", "-G", "-F", config.name, alias]
        done = subprocess.run(
            asked, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    return [line.partition(" ")[::2] for line in done.stdout.splitlines()]
