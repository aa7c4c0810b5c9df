"""Copies the files in the host's /etc that are still as their packages shipped them.

Programs in /usr need their settings, as Chromium needs /etc/chromium.d. A file is copied only if
nobody has edited it, anyone may read it, and no line of it looks like a credential. Only dpkg's
records are read, so other systems get just the fixed list in `view`.
"""

import contextlib
import hashlib
import os
import re
import stat
from pathlib import Path

_RECORDS = {
    "/var/lib/dpkg/status": r"^ (?P<path>/etc/\S+) (?P<sum>[0-9a-f]{32})$",
    "/var/lib/ucf/hashfile": r"^(?P<sum>[0-9a-f]{32}) +(?P<path>/etc/\S+)$",
}
# A company's own package may ship a login in the first of these. The rest are for the host's
# daemons and logins, or are made for the sandbox.
_LEFT_OUT = re.compile(
    r"(apt|containers?d?|docker|gitconfig|krb5.*|ldap|maven|npmrc|pip.*|ssh|ssl|pki|wgetrc|xdg"
    r"|apparmor.*|cron.*|dbus-1|default|init.*|logrotate.*|pam.*|profile.*|rc.*|security|skel"
    r"|sudo.*|sysctl.*|systemd)"
)
# Any other package's login shows as a line that is no comment, and gives such a name a value.
_CREDENTIAL = re.compile(
    rb"^(?![ \t]*[#;]).*?((pass|_pw|secret|token|key|auth|credential|licen[cs]e)\w{0,20}"
    rb"[\"']?[ \t]*[=:> \t][ \t=]*[\"']?[\w/+$]|://[^/\s]{1,200}@)",
    re.IGNORECASE | re.MULTILINE,
)
_MAX_BYTES = 2**20


def refresh(copy: Path, root: str = "") -> None:
    """Brings the copy up to date in place, since running sandboxes have it mounted."""
    stamp = copy.with_suffix(".stamp")
    changed = [os.stat(root + each).st_mtime_ns for each in _RECORDS if os.path.exists(root + each)]
    if stamp.exists() and stamp.read_text() == str(changed):
        return
    _make_folder(copy)
    files = _unedited(root)
    wanted: dict[str, bytes | str] = {**files, **_links(root, files)}
    kept = {*wanted, *(str(folder) for path in wanted for folder in Path(path).parents)}
    for each in sorted(copy.rglob("*"), reverse=True):  # A folder comes after its contents.
        path = str(each.relative_to(copy))
        if each.is_dir() and not each.is_symlink():
            if path in wanted or path not in kept:
                each.rmdir()
        elif wanted.get(path) == (os.readlink(each) if each.is_symlink() else each.read_bytes()):
            del wanted[path]
        else:
            each.unlink()
    for path, content in wanted.items():
        _make_folder((target := copy / path).parent)
        if isinstance(content, str):
            target.symlink_to(content)
        else:
            target.write_bytes(content)
            target.chmod(0o755 if os.access(f"{root}/etc/{path}", os.X_OK) else 0o644)
    stamp.write_text(str(changed))


def _unedited(root: str) -> dict[str, bytes]:
    found = {}
    for record, line in _RECORDS.items():
        with contextlib.suppress(FileNotFoundError):
            text = Path(root + record).read_text(errors="replace")
            for each in re.finditer(line, text, re.MULTILINE):
                path = each["path"].removeprefix("/etc/")
                if _LEFT_OUT.fullmatch(path.partition("/")[0]):
                    continue
                content = _public_content(Path(root + "/etc"), path)
                if (
                    content
                    and hashlib.md5(content, usedforsecurity=False).hexdigest() == each["sum"]
                ):
                    found[path] = content
    return found


def _public_content(etc: Path, path: str) -> bytes | None:
    with contextlib.suppress(OSError):
        status = (etc / path).lstat()
        is_open = all(
            (etc / each).stat().st_mode & stat.S_IXOTH for each in Path(path).parents[:-1]
        )
        readable = is_open and status.st_mode & stat.S_IROTH
        if stat.S_ISREG(status.st_mode) and readable and status.st_size <= _MAX_BYTES:
            content = (etc / path).read_bytes()
            return None if _CREDENTIAL.search(content) else content
    return None


def _links(root: str, files: dict[str, bytes]) -> dict[str, str]:
    """Packages switch settings on with links, as PHP does its modules."""
    etc, found = os.path.realpath(root + "/etc"), {}
    for top in {path.partition("/")[0] for path in files}:
        for folder, _, names in os.walk(f"{etc}/{top}"):
            for link in filter(os.path.islink, (f"{folder}/{name}" for name in names)):
                target = os.readlink(link)
                place = os.path.normpath(os.path.join(folder.removeprefix(root), target))
                if place.startswith("/usr/") or place.removeprefix("/etc/") in files:
                    found[os.path.relpath(link, etc)] = place
    return found


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir()
        path.chmod(0o755)
