"""The template that a teleport proposes, and whether what the user agreed to before covers it.

A proposal is made afresh from files that a sandbox may have written. So the user agrees to its
terms, such as one host or one command, and a proposal with any other term needs a new yes.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onggi.api.client import Client
from onggi.state.answers import ProjectAnswers
from onggi.templates import accepted
from onggi.templates.detect.draft import draft
from onggi.templates.detect.project import examine_project
from onggi.templates.policy import Policy, admits

# These go on one line together. Each entry of the other sections has a line to itself.
_SHORT = ("packages", "tools", "hosts")


@dataclass(frozen=True)
class Proposal:
    text: str
    spec: dict[str, Any]
    default: Policy  # the server's, whose hosts need no yes
    remarks: Sequence[str] = ()
    # The same without the dev container's image and commands, which may be declined alone. The
    # terms of this proposal are then only those that it adds.
    core: "Proposal | None" = None

    def answer(self, answers: ProjectAnswers) -> bool | None:
        """Gives None if any term is new."""
        given = answers.of(self._subjects().values())
        return None if None in given else all(given)

    def remember(self, answers: ProjectAnswers, agreed: bool) -> None:
        """A no is about the new terms, and leaves the earlier ones agreed."""
        subjects = list(self._subjects().values())
        given = zip(subjects, answers.of(subjects), strict=True)
        answers.remember([each for each, earlier in given if not earlier], agreed)

    def lines(self, answers: ProjectAnswers) -> list[str]:
        """Lists every term in full, and marks those that are not among the ones agreed before."""
        subjects = self._subjects()
        agreed = dict(zip(subjects, answers.of(subjects.values()), strict=True))
        is_known = any(agreed.values()) or (self.core and self.core.answer(answers))
        sections: dict[str, list[str]] = {}
        for (section, entry), earlier in agreed.items():
            mark = "(new) " if is_known and not earlier else ""
            sections.setdefault(section, []).append(mark + entry)
        lines = [
            f"{section:<9}{entry}"
            for section, entries in sections.items()
            for entry in ([", ".join(entries)] if section in _SHORT else entries)
        ]
        return [*lines, *(f"{'note':<9}{each}" for each in self.remarks if not self.core)]

    def _subjects(self) -> dict[tuple[str, str], str]:
        spec = self.spec
        allowed = spec.get("egressPolicy", {}).get("allowed", [])
        sections = {
            "image": [spec["image"]] if "image" in spec else [],
            "packages": spec.get("packages", []) or ["none, but sudo"] * ("packages" in spec),
            "tools": spec.get("dependencies", []),
            "hosts": [each for each in allowed if not admits(self.default, each)],
            "env": [f"{name}={value}" for name, value in spec.get("env", {}).items()],
            "install": spec.get("install", []),
            "setup": spec.get("setup", []),
        }
        terms = [(section, entry) for section, entries in sections.items() for entry in entries]
        settled = self.core._subjects() if self.core else {}
        return {term: _subject(*term) for term in terms if term not in settled}


def propose(client: Client, root: Path, here: Path, held_back: Collection[str]) -> list[Proposal]:
    """Gives none, one, or two of which the second adds to the first."""
    found = examine_project(root, here, held_back, client.image_refusal)
    if found.is_empty():
        return []
    whole = draft(found, policy := client.default_policy())
    core = None
    if found.image or found.setup:
        found.image, found.setup, found.packages = None, {}, found.packages or None
        if (rest := draft(found, policy)).spec:
            core = Proposal(rest.text, rest.spec, policy, rest.remarks)
    proposals = (core, Proposal(whole.text, whole.spec, policy, whole.remarks, core))
    return [each for each in proposals if each and each.spec]


def last_agreed(root: Path, answers: ProjectAnswers, default: Policy) -> Proposal | None:
    """Gives the proposal that the project last ran with, if it is agreed to on this server."""
    if not (spec := accepted.latest_spec(root)):
        return None
    earlier = Proposal(accepted.latest_text(root), spec, default)
    policy = spec.get("egressPolicy", default)
    # It began as a copy of the server's default, which may have come to deny more since.
    current = set(default.get("denied", [])) <= set(policy.get("denied", []))
    return earlier if current and earlier.answer(answers) else None


def _subject(section: str, entry: str) -> str:
    if section == "tools":  # Another version of a tool allows no more.
        entry = re.sub(r"@(?:latest|[0-9][^@/]*)$", "", entry)
    return f"proposed {section} {hashlib.sha256(entry.encode()).hexdigest()[:32]}"
