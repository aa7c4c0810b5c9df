"""Merges one repository's branches, tags and HEAD. A commit never loses its last name."""

import itertools

from onggi.errors import UsageError
from onggi.pulling import plumbing
from onggi.pulling.outcome import Outcome
from onggi.pulling.quarantine import Quarantine
from onggi_common.sync.names import fold
from onggi_common.trees.git import Repository, records
from onggi_common.trees.repositories import SYMBOLIC, read_control, read_refs
from onggi_common.trees.state import Changes, Section, State, changed, parents
from onggi_common.trees.wire import nonsense

KEPT = "refs/onggi/kept/"
_HEADS = "refs/heads/"
# Not remote-tracking refs, which say what a server holds, nor replacements.
_COMING_HOME = (_HEADS, "refs/tags/", "refs/notes/")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-", "sequencer/")


def all_refs(repository: Repository) -> Section:
    kept = repository.git("for-each-ref", "--format=%(refname) %(objectname)", KEPT)
    return read_refs(repository) | {line.split()[0]: line.split()[1] for line in records(kept)}


def head_commit(refs: Section) -> str | None:
    head = refs["HEAD"]
    return refs.get(head.removeprefix(SYMBOLIC)) if head.startswith(SYMBOLIC) else head


def short(name: str) -> str:
    return name.removeprefix(SYMBOLIC).removeprefix(_HEADS).removeprefix("refs/")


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
        if not head or (SYMBOLIC in head and not head.startswith(SYMBOLIC + _HEADS)):
            raise nonsense()
        for name in {*self._edits, head.removeprefix(SYMBOLIC) if SYMBOLIC in head else "a/b"}:
            if plumbing.run(repository.directory, "check-ref-format", name).returncode:
                raise nonsense()
        if any(name.startswith(_UNDER_WAY) and text for name, text in self._operation.items()):
            raise UsageError(
                f"A merge, rebase or cherry-pick is under way in the workspace{self._where}. "
                "Finish or abort it there, then pull again."
            )

    @property
    def _where(self) -> str:
        return f" (in {self._prefix})" if self._prefix else ""

    def wanted(self) -> set[str]:
        tips = {new for name, new in self._edits.items() if new and new != self.here.get(name)}
        head = self.there["HEAD"]
        return tips if SYMBOLIC in head or head == self._base["HEAD"] else tips | {head}

    def merge(self, objects: Quarantine) -> bool:
        """Whether both ends are then on one line of work, so that their files can be merged."""
        self._objects = objects
        kinds = objects.kinds(self.wanted())
        tips = [new for name, new in self._edits.items() if name.startswith(_HEADS)]
        if any(kinds.get(tip or "", "commit") != "commit" for tip in (*tips, self.there["HEAD"])):
            raise nonsense()
        ours, theirs = self.here["HEAD"], self.there["HEAD"]
        listed = self._repository.git("worktree", "list", "--porcelain")
        busy = {line[7:] for line in records(listed) if line.startswith("branch ")}
        together = ours == theirs or self._can_follow(busy)
        if together:
            busy.discard(ours.removeprefix(SYMBOLIC))
            self._end_operation()
        for name, new in sorted(self._edits.items(), key=lambda edit: edit[1] is not None):
            self._merge_ref(name, new, name in busy, together and theirs == SYMBOLIC + name)
        if together:
            self._outcome.taken[self._section]["HEAD"] = theirs
            if ours != theirs:
                self._move("HEAD", theirs, f"now at {short(theirs)}")
        elif theirs != self._base["HEAD"] and SYMBOLIC not in theirs:
            self._keep_both(f"{_HEADS}detached", theirs)
        return together

    def _can_follow(self, busy: set[str]) -> bool:
        """Only if that takes no commit made here from under the user's files."""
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
        """A merge that was sent half done, and was finished there, is finished here too."""
        here = read_control(self._repository)
        for name, text in self._operation.items():
            ended = text is None and not name.startswith(("info/", "BISECT"))
            if ended and here.get(name) in (None, self._base_control.get(name)):
                self._outcome.write(self._control, name, here.pop(name, None), None)
                self._outcome.taken[self._control][name] = None
        moves = head_commit(self.there) not in (head_commit(self._base), head_commit(self.here))
        if moves and any(name.startswith(_UNDER_WAY) for name in here):
            raise UsageError(
                f"A merge, rebase or cherry-pick is under way here{self._where}, and the workspace "
                "has new commits. Finish or abort it, then pull again."
            )

    def _merge_ref(self, name: str, new: str | None, busy: bool, checked_out: bool) -> None:
        old, ours, report = self._base.get(name), self.here.get(name), self._outcome.report
        is_branch, leads_to = name.startswith(_HEADS), self._objects.leads_to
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
                way = "a merge is under way, so resolve it and `git commit`"
                here = read_control(self._repository)
                for file, text in (("MERGE_HEAD", new), ("MERGE_MSG", _merge_message(name))):
                    self._outcome.write(self._control, file, here.get(file), f"{text}\n")
            report.conflicts[self._label(name)] = (
                f"it moved at both ends, and the workspace's is now {other}; {way}"
            )
        self._outcome.taken[self._section][name] = new

    def _move(self, name: str, new: str | None, how: str) -> None:
        ours = self.here.get(name)
        self._outcome.write(self._section, name, ours, new)
        if ours and SYMBOLIC not in ours and not self._objects.leads_to(ours, new):
            self._outcome.write(self._section, KEPT + ours, self.here.get(KEPT + ours), ours)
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
            or not (each in self.here or each in self.there or self._clashes(each))
        )
        self._outcome.write(self._section, free, self.here.get(free), new)
        return short(free)

    def _clashes(self, name: str) -> bool:
        """Git cannot hold both `fix` and `fix/typo`, nor on a Mac both `fix` and `Fix`."""
        if name in self.here:
            return False
        after = self.here | self._outcome.after.get(self._section, {})
        others = {fold(other) for other, tip in after.items() if tip and other != name}
        return not others.isdisjoint((fold(name), *parents(fold(name)))) or any(
            other.startswith(f"{fold(name)}/") for other in others
        )

    def _label(self, name: str) -> str:
        return short(name) + self._where


def _merge_message(name: str) -> str:
    return f"Merge the workspace's {short(name)}"
