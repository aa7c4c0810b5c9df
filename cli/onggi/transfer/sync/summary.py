"""What a sync did, or would do."""

from dataclasses import dataclass

from onggi.credentials.held_back import notice
from onggi.options import as_flag, spell
from onggi.text import listing, printable
from onggi.transfer.guards.plan import Plan
from onggi_common.sync.listing import Kind, Listing
from onggi_common.sync.names import has_git
from onggi_common.sync.placement import Placed


@dataclass(frozen=True)
class Summary:
    dry_run: bool
    created: list[str]
    updated: list[str]
    deleted: list[str]
    conflicts: list[str]
    saved_beside: list[str]
    left_out: list[str]
    held_back: dict[str, str]
    skipped: dict[str, str]
    refused: dict[str, str]
    size: int
    backup: str | None

    def to_json(self) -> dict[str, object]:
        return {
            "dryRun": self.dry_run,
            "created": self.created,
            "updated": self.updated,
            "deleted": self.deleted,
            "conflicts": self.conflicts,
            "savedBeside": self.saved_beside,
            "leftOut": self.left_out,
            "heldBack": self.held_back,
            "skipped": self.skipped,
            "refused": self.refused,
            "bytes": self.size,
            "backup": self.backup,
        }

    def to_text(self, target_machine: str) -> str:
        from rich.filesize import decimal

        sections = {
            "Created": self.created,
            "Updated": self.updated,
            "Deleted": self.deleted,
            "Conflicts, edited at the target since the last teleport or sync": self.conflicts,
            "Agent settings, saved beside the originals for you to review": self.saved_beside,
            "Left out as excluded or ignored": self.left_out,
            "Skipped": [f"{path}: {reason}" for path, reason in self.skipped.items()],
            "Refused": [f"{path}: {reason}" for path, reason in self.refused.items()],
        }
        brief = () if self.dry_run else ("Created", "Updated", "Left out as excluded or ignored")
        lines = [
            f"{title}:\n{listing(names, 20 if title in brief else len(names))}"
            for title, names in sections.items()
            if names
        ]
        if self.held_back:
            lines.append(spell(notice(self.held_back), as_flag))
        counts = (
            f"{len(self.created)} created, {len(self.updated)} updated, "
            f"{len(self.deleted)} deleted ({decimal(self.size)})."
        )
        lines.append(f"Dry run, nothing was changed: {counts}" if self.dry_run else counts)
        if self.backup:
            lines.append(
                f"What was overwritten or deleted is kept {target_machine}, "
                f"in {printable(self.backup)}"
            )
        return "\n".join(lines)


def summarise(
    plan: Plan, target: Listing, conflicts: list[str], placed: Placed, dry_run: bool
) -> Summary:
    written = {
        path: entry
        for path, entry in sorted(plan.writes.items())
        if entry.kind != Kind.FOLDER and plan.beside.get(path, path) not in placed.failed
    }
    in_place = [path for path in written if path not in plan.beside]
    return Summary(
        dry_run=dry_run,
        created=[path for path in in_place if path not in target],
        updated=[path for path in in_place if path in target],
        deleted=[
            path
            for path in sorted(plan.removals)
            if target[path].kind != Kind.FOLDER and path not in placed.failed
        ],
        conflicts=[path for path in conflicts if path not in placed.failed],
        saved_beside=[plan.beside[path] for path in written if path in plan.beside],
        left_out=sorted(path for path in plan.left_out if not has_git(path)),
        held_back=dict(sorted(plan.held_back.items())),
        skipped=dict(sorted(plan.skipped.items())),
        refused=dict(sorted((plan.refused | placed.failed).items())),
        size=sum(entry.size for entry in written.values()),
        backup=placed.backup,
    )
