"""Checks the result of a teleport. A difference in `git status` fails unless it is harmless."""

import os
import stat

from onggi.connection.helper import malformed_reply
from onggi.errors import OnggiError
from onggi.git.description import Description
from onggi.text import listing
from onggi.transfer.push import replies
from onggi.transfer.push.survey import Survey
from onggi.ui.reporter import warn
from onggi_common.helpers import Message
from onggi_common.trees.files import LINK, Disk
from onggi_common.trees.state import Section

_CLOCK_TICK_NANOSECONDS = 10**7  # File times come from a clock that lags by up to this.


def verify_status(survey: Survey, reply: Message, unstable: list[str]) -> None:
    if "status" not in reply:
        raise malformed_reply()
    told = {*survey.held_back, *survey.included, *survey.ferments, *unstable}
    explained, unexplained = [], []
    for prefix, described in survey.repositories.items():
        if (there := replies.status(reply, prefix)) is None:
            continue
        here = {name: codes.replace("!!", "") for name, codes in described.status.items()}
        for name in here | there:
            ours, theirs = here.get(name) or "  ", there.get(name) or "  "
            if ours == theirs or prefix + name in told:
                continue
            if cause := _harmless_cause(survey, described, name, ours, theirs):
                explained.append(f"{prefix}{name} ({cause})")
            else:
                unexplained.append(f"{prefix}{name} ({ours!r} here, {theirs!r} there)")
    if unexplained:
        raise OnggiError(
            "The tree did not arrive as it is here: `git status` in the workspace differs on "
            f"these:\n{listing(sorted(unexplained))}\n"
            "Look for a git setting or attribute of this machine's that bears on them "
            "(`git config --list --show-origin`), put that right, and teleport again."
        )
    if explained:
        warn(f"`git status` in the workspace differs on these:\n{listing(sorted(explained))}")


def warn_of_filters(survey: Survey) -> None:
    if names := {name for each in survey.repositories.values() for name in each.filtered} - {"lfs"}:
        warn(
            "These git filters stay on this machine, so what is committed in the workspace is "
            f"stored without them:\n{listing(sorted(names))}"
        )


def warn_of_loose_links(survey: Survey, sent: Section) -> None:
    def is_loose(path: str, target: str) -> bool:
        end = os.path.normpath(os.path.join(os.path.dirname(path), target))
        return f"{end}/".startswith(("/", "../")) or not os.path.exists(survey.root / path)

    links = {path: value[len(LINK) :] for path, value in sent.items() if value.startswith(LINK)}
    if loose := [f"{path} -> {to}" for path, to in links.items() if is_loose(path, to)]:
        warn(f"These went as links, and lead out of the tree or nowhere:\n{listing(sorted(loose))}")


def _harmless_cause(
    survey: Survey, described: Description, name: str, ours: str, theirs: str
) -> str | None:
    path = described.prefix + name
    entry = described.state.get(f"index:{described.prefix}", {}).get(name)
    # Only paths that we offered are examined, whatever names the sandbox answers with.
    if not (entry or path in survey.files) or (ours[0] != theirs[0] and "??" not in ours):
        return None
    found = Disk(survey.root).lstat(path)
    if found is None:
        return "removed since the teleport began" if path in survey.files else None
    if stat.S_IFMT(found.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
        return "a socket, pipe or device, which stays here"
    if entry and stat.S_ISREG(found.st_mode) and {ours[1:], theirs[1:]} == {" ", "M"}:
        # Git trusts a file's size and time, so its cache misses a change in the line-ending rules.
        content = described.repository.git("hash-object", "--", name)[:-1]
        if (content not in entry) == (theirs[1] == "M") and found.st_ctime_ns < survey.began:
            return "git's cache on this machine is out of date"
        marked = described.repository.git("check-attr", "filter", "--", name).endswith(" lfs\n")
        if marked and theirs[1] == "M" and "lfs" not in described.filtered:
            return "it is marked for Git LFS, but was committed without it"
    if found.st_ctime_ns >= survey.began - _CLOCK_TICK_NANOSECONDS:
        return "edited since the teleport began"
    return None
