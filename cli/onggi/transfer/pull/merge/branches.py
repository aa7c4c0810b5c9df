"""Merges one repository's branches, tags and HEAD. No commit is ever left without a ref."""

import itertools
import re
from collections import Counter
from collections.abc import Callable

from onggi.connection.helper import malformed_reply
from onggi.errors import UsageError
from onggi.transfer.pull.merge.commits import Commits
from onggi.transfer.pull.outcome import Outcome
from onggi.transfer.pull.quarantine import Quarantine
from onggi.transfer.refs import (
    ADOPTED,
    HEADS,
    KEPT,
    MERGING,
    WAITING,
    all_refs,
    head_commit,
    in_worktrees,
    short,
    where,
)
from onggi_common.sync.names import fold
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import SYMBOLIC, read_control
from onggi_common.trees.state import Changes, Section, State, changed, parents

# Remote-tracking refs are not pulled, since they say what a server holds. Nor are replace refs.
_COMING_HOME = (HEADS, "refs/tags/", "refs/notes/")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-", "sequencer/")
# These are the rules of `git check-ref-format`, which would need a process for each name.
_MALFORMED = re.compile(r"[\0- \x7f~^:?*[\\]|\.\.|@\{|//|/\.|\.lock/|(?:[./]|\.lock)\Z")
_MOST_NAMED = 3

# This function names the uncommitted work that a merge of the given commits would put at risk.
WorkAtRisk = Callable[[Commits], list[str]]


def is_ref_name(name: str) -> bool:
    """Whether git accepts the name, which must start with `refs/`."""
    return not _MALFORMED.search(name)


class Branches:
    def __init__(
        self, repository: Repository, prefix: str, base: State, changes: Changes, outcome: Outcome
    ) -> None:
        self._repository, self._prefix, self._outcome = repository, prefix, outcome
        self._section, self._control = f"refs:{prefix}", f"control:{prefix}"
        self._base, self._base_control = base[self._section], base.get(self._control, {})
        self.here = all_refs(repository)
        self.there = changed({"": self._base}, {"": changes.get(self._section, {})}).get("", {})
        self._operation = changes.get(self._control, {})
        self._edits = {
            name: new
            for name, new in changes.get(self._section, {}).items()
            if name.startswith(_COMING_HOME)
            and not any(SYMBOLIC in refs.get(name, "") for refs in (self.here, self.there))
        }
        head = self.there.get("HEAD")
        if not head or (SYMBOLIC in head and not head.startswith(SYMBOLIC + HEADS)):
            raise malformed_reply()
        if not all(map(is_ref_name, (*self._edits, head.removeprefix(SYMBOLIC)))):
            raise malformed_reply()
        self._names = _Names(self.here)
        # The commits whose merge is left unfinished, for the user to resolve.
        self.unresolved: Commits | None = None
        # If a merge could not be started, this is the reason why the files are not pulled.
        self.postponed = ""
        if any(name.startswith(_UNDER_WAY) and text for name, text in self._operation.items()):
            raise UsageError(
                f"A merge, rebase or cherry-pick is under way in the workspace{where(prefix)}. "
                "Finish or abort it there, then pull again."
            )

    def wanted(self) -> set[str]:
        tips = {new for name, new in self._edits.items() if new and new != self.here.get(name)}
        head = self.there["HEAD"]
        return tips if SYMBOLIC in head or head == self._base["HEAD"] else tips | {head}

    def hold_back(self, reasons: Section) -> None:
        """Treats these tips as if the workspace had not committed them.

        Their changes then arrive as uncommitted ones.
        """
        held = {name: reasons[tip] for name, tip in self._edits.items() if tip and tip in reasons}
        unmoved = set(held)
        if (tip := head_commit(self.there)) and tip in reasons:
            held.setdefault(self.there["HEAD"].removeprefix(SYMBOLIC), reasons[tip])
            unmoved |= {"HEAD", self._base["HEAD"].removeprefix(SYMBOLIC)}
        for name in unmoved:
            self._edits.pop(name, None)
            self.there.pop(name, None)
        self.there |= {name: self._base[name] for name in unmoved & self._base.keys()}
        if "HEAD" in unmoved and not head_commit(self.there) and (start := self._start):
            self.there[self.there["HEAD"].removeprefix(SYMBOLIC)] = start
        self._outcome.report.refused |= {self._label(name): why for name, why in held.items()}

    @property
    def _start(self) -> str | None:
        """The commit on which the baseline's files are based."""
        return self._base.get(WAITING) or head_commit(self._base) or self._base.get(ADOPTED)

    def merge(self, objects: Quarantine, work_at_risk: WorkAtRisk) -> Commits | None:
        """Merges the refs, and gives the commits for the merge of the files.

        It gives None if the two ends are then on different branches, so that their files cannot be
        merged.
        """
        self._objects, self._work_at_risk = objects, work_at_risk
        kinds = objects.kinds(self.wanted())
        tips = [new for name, new in self._edits.items() if name.startswith(HEADS)]
        if any(kinds.get(tip or "", "commit") != "commit" for tip in (*tips, self.there["HEAD"])):
            raise malformed_reply()
        ours, theirs = self.here["HEAD"], self.there["HEAD"]
        busy = in_worktrees(self._repository)
        together = ours == theirs or self._can_follow(busy)
        if together:
            busy.discard(ours.removeprefix(SYMBOLIC))
            self._end_operation()
        for name, new in sorted(self._edits.items(), key=lambda edit: edit[1] is not None):
            self._merge_ref(name, new, name in busy, together and theirs == SYMBOLIC + name)
        if together := together and not self.postponed:
            self._outcome.taken[self._section]["HEAD"] = theirs
            if ours != theirs:
                self._move("HEAD", theirs, f"now at {short(theirs)}")
        elif theirs != self._base["HEAD"] and SYMBOLIC not in theirs:
            self._keep_both(f"{HEADS}detached", theirs)
        self._count_unsigned()
        waiting = None if together else self._start
        if waiting != self._base.get(WAITING):
            self._outcome.taken[self._section][WAITING] = waiting
        return (self.unresolved or self._commits()) if together else None

    def _commits(self) -> Commits:
        objects, moves = self._objects, {"": self._outcome.after[self._section]}
        sides = self._start, head_commit(self.here), head_commit(self.there)
        return Commits(objects, *sides, head_commit(changed({"": self.here}, moves)[""]))

    def _begin_merge(self, name: str, ours: str, new: str) -> str:
        """Starts a merge and leaves it unfinished, unless `git merge` would refuse to.

        It gives the advice for the user.
        """
        conflict = self._objects.merge_trees(ours, new)
        tree, stages = conflict or (new, None)
        commits = Commits(self._objects, self._start, ours, new, tree, stages or {})
        if paths := self._work_at_risk(commits):
            more = f" and {len(paths) - _MOST_NAMED:,} more" * (len(paths) > _MOST_NAMED)
            self.postponed = (
                "aborting the merge of the commits could lose your uncommitted work in "
                f"{', '.join(paths[:_MOST_NAMED])}{more}; commit or stash that, and pull again"
            )
            return "they conflict, and their merge was not begun"
        # If git could not attempt the merge, the files and the index are merged without the
        # commits.
        self.unresolved = commits if conflict else Commits(self._objects, None, None, None, None)
        here = read_control(self._repository)
        for file, text in (("MERGE_HEAD", new), ("MERGE_MSG", _merge_message(name))):
            self._outcome.write(self._control, file, here.get(file), f"{text}\n")
        self._outcome.taken[self._section][MERGING] = new
        return "a merge is under way, so resolve it and `git commit`"

    def _count_unsigned(self) -> None:
        moves = self._outcome.after[self._section]
        tips = {tip for name, tip in moves.items() if tip and not name.startswith(KEPT)}
        if tips and self._objects.is_on("commit.gpgsign"):
            new, known = (
                {it for it in each if SYMBOLIC not in it} for each in (tips, self.here.values())
            )
            self._outcome.report.unsigned += self._objects.count_unsigned(new, known)

    def _can_follow(self, busy: set[str]) -> bool:
        """Whether HEAD can switch as the workspace's did, without leaving a local commit behind."""
        branch = self.there["HEAD"].removeprefix(SYMBOLIC)
        ours, theirs = head_commit(self.here), head_commit(self.there)
        return (
            self.here["HEAD"] == self._base["HEAD"]
            and branch not in busy
            and not self._clashes(branch)
            and self.here.get(branch) in (self._base.get(branch), self.there.get(branch))
            and (ours == head_commit(self._base) or self._objects.leads_to(ours, theirs))
        )

    def _end_operation(self) -> None:
        """Clears a merge or rebase that was sent unfinished and was finished there."""
        here = read_control(self._repository)
        for name, text in self._operation.items():
            ended = text is None and not name.startswith(("info/", "BISECT"))
            if ended and here.get(name) in (None, self._base_control.get(name)):
                self._outcome.write(self._control, name, here.pop(name, None), None)
                self._outcome.taken[self._control][name] = None
        moves = head_commit(self.there) not in (head_commit(self._base), head_commit(self.here))
        if moves and any(name.startswith(_UNDER_WAY) for name in here):
            raise UsageError(
                f"A merge, rebase or cherry-pick is under way here{where(self._prefix)}, and the "
                "workspace has new commits. Finish or abort it, then pull again."
            )

    def _merge_ref(self, name: str, new: str | None, busy: bool, checked_out: bool) -> None:
        old, ours, report = self._base.get(name), self.here.get(name), self._outcome.report
        is_branch, leads_to = name.startswith(HEADS), self._objects.leads_to
        if ours == new or (is_branch and ours != old and leads_to(new, ours)):
            pass
        elif new is None:
            if busy or ours != old:
                report.skipped[self._label(name)] = "deleted there, but in use here"
            else:
                self._move(name, None, "deleted")
        elif busy or self._clashes(name):
            other = self._keep_both(name, new)
            report.skipped[self._label(name)] = f"it cannot be moved now; its commits are {other}"
            return
        elif is_branch and leads_to(ours, new):
            self._move(name, new, "fast-forwarded")
        elif ours is None or ours == old:
            self._move(name, new, "rewritten" if ours else "created")
        elif is_branch and (both := self._objects.merge(ours, new, _merge_message(name))):
            self._move(name, both, "merged, as it moved at both ends")
        else:
            other = self._keep_both(name, new)
            way = f"`git merge {other}` joins them" if is_branch else "keep the one you want"
            if checked_out:
                way = self._begin_merge(name, ours, new)
            report.conflicts[self._label(name)] = (
                f"it moved at both ends, and the workspace's is now {other}; {way}"
            )
            if checked_out and self.postponed:
                return
        self._outcome.taken[self._section][name] = new

    def _move(self, name: str, new: str | None, how: str) -> None:
        ours = self.here.get(name)
        self._write(name, new)
        if ours and SYMBOLIC not in ours and not self._objects.leads_to(ours, new):
            self._write(KEPT + ours, ours)
            how += f" (it was {KEPT}{ours})"
        self._outcome.report.refs[self._label(name)] = how

    def _keep_both(self, name: str, new: str) -> str:
        kind, _, rest = name.removeprefix("refs/").partition("/")
        stem = f"refs/{kind}/{rest.replace('/', '-')}-from-sandbox"
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        free = next(
            each
            for each in names
            if self.here.get(each) == new
            or self._is_earlier_offer(each, new)
            or not (each in self.here or each in self.there or self._clashes(each))
        )
        self._write(free, new)
        return short(free)

    def _is_earlier_offer(self, name: str, new: str) -> bool:
        """Whether an earlier pull made this branch for an ancestor, and nobody has used it."""
        return (
            name.startswith(HEADS)
            and name not in self.there
            and self._objects.leads_to(self.here.get(name), new)
            and name not in in_worktrees(self._repository)
        )

    def _write(self, name: str, new: str | None) -> None:
        self._outcome.write(self._section, name, self.here.get(name), new)
        self._names.set(name, new is not None)

    def _clashes(self, name: str) -> bool:
        return name not in self.here and self._names.clashes(name)

    def _label(self, name: str) -> str:
        return short(name) + where(self._prefix)


class _Names:
    """Finds names that clash.

    Git cannot hold `fix` and `fix/typo`, nor on a Mac `fix` and `Fix`.
    """

    def __init__(self, refs: Section) -> None:
        self._present: set[str] = set()
        self._folded: Counter[str] = Counter()
        self._folders: Counter[str] = Counter()
        for name in refs:
            self.set(name, True)

    def set(self, name: str, present: bool) -> None:
        if step := present - (name in self._present):
            self._present ^= {name}
            self._folded[fold(name)] += step
            for folder in parents(fold(name)):
                self._folders[folder] += step

    def clashes(self, name: str) -> bool:
        folded = fold(name)
        others = self._folded[folded] - (name in self._present) + self._folders[folded]
        return bool(others) or any(self._folded[folder] for folder in parents(folded))


def _merge_message(name: str) -> str:
    return f"Merge the workspace's {short(name)}"
