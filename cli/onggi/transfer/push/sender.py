"""This machine's half of the conversation that `onggi_common.trees.wire` describes.

If the directory there is empty, a seed goes first. The sandbox then asks for whatever it needs.
"""

import functools
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from onggi.connection.ssh import Ssh
from onggi.state.failures import reported
from onggi.text import counted, listing
from onggi.transfer.baseline.contents import Contents, digest_of, prune_copies
from onggi.transfer.baseline.record import Baseline, Record, shared_by_clones
from onggi.transfer.errors import unrelated_history
from onggi.transfer.journal import merges
from onggi.transfer.journal.store import refuse_unfinished
from onggi.transfer.push import replies
from onggi.transfer.push.fingerprints import Fingerprints
from onggi.transfer.push.payload import Payload
from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.replies import PushHelper
from onggi.transfer.push.survey import Survey
from onggi.transfer.push.verification import verify_status, warn_of_filters, warn_of_loose_links
from onggi.ui.reporter import note, transfer_progress, warn
from onggi_common.helpers import Message
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.state import FILES, Section, State, difference


def send(
    prefetch: Prefetch,
    ssh: Ssh,
    workspace_id: str,
    remote_directory: str,
    *,
    new: bool = False,
    on_contact: Callable[[], None] = lambda: None,
) -> None:
    """`new` says that nobody has worked in the workspace. A lost link is an UnreachableError."""
    with reported(), PushHelper(ssh, remote_directory) as helper:
        _Push(prefetch, ssh, helper, remote_directory).run(workspace_id, new, on_contact)


def _kept(survey: Survey, record: Record, offered: Section) -> list[str]:
    """Gives the files that were sent before and are now withheld. The sandbox keeps them."""
    disk = Disk(survey.root)
    absent = record.files.keys() - offered.keys()
    still_here = {path for path in absent if disk.is_file_or_link(path)}
    return sorted(still_here.union(record.kept) - offered.keys())


def _comparison(record: Record, state: State, opening: Message, is_clone: bool) -> dict[str, Any]:
    """Gives our state as changes.

    A clone sends its baseline too, as the sandbox has none for it.
    """
    base = record.state
    in_step = is_clone or opening.get("exchange") == record.exchange
    return ({"base": base} if is_clone else {}) | {
        "since": in_step,
        "changes": difference(base if in_step else {}, state),
        "synced": record.synced_values(),
        "pulled": record.pulled_values(),
    }


def _with_content(values: Section) -> list[str]:
    return [path for path, value in values.items() if has_content(value)]


def _keep_copies(contents: Contents, survey: Survey, new: Section) -> None:
    """Keeps the files that git could not give back later as the base of a line merge."""
    tracked: set[str] = set()
    dirty: set[str] = set()
    for prefix, described in survey.repositories.items():
        tracked.update(prefix + name for name in described.state.get(f"index:{prefix}", {}))
        dirty.update(prefix + name for name in described.status)
        dirty.update(prefix + name for names in described.filtered.values() for name in names)
    wanted = (
        path for path in new.keys() - survey.stand_ins if path not in tracked or path in dirty
    )
    contents.keep(
        survey.root / path
        for path in wanted
        if has_content(new[path]) and not contents.holds(digest_of(new[path]), survey.files[path])
    )


class _Push:
    def __init__(
        self, prefetch: Prefetch, ssh: Ssh, helper: PushHelper, remote_directory: str
    ) -> None:
        self._prefetch, self._survey = prefetch, prefetch.survey
        self._ssh, self._helper = ssh, helper
        self._remote_directory = remote_directory

    def run(self, workspace_id: str, new: bool, on_contact: Callable[[], None]) -> None:
        survey, helper = self._survey, self._helper
        baseline = Baseline(workspace_id, str(survey.root), self._remote_directory)
        refuse_unfinished(survey.root)
        merges.settle(baseline)
        stored = baseline.read()
        record = stored or Record()

        @functools.cache
        def read_files() -> Fingerprints:
            return Fingerprints(survey, record.files, record.stamps)

        if stored:
            # This runs while ssh connects. On a first teleport it would delay the seed.
            read_files()
        opening = helper.read()
        on_contact()
        if seeded := bool(opening.get("empty")) and self._prefetch.seed.start():
            self._send_seed(meanwhile=read_files)
        files = read_files()
        if not opening.get("empty"):
            files.keep_exchanged(record.state)
        state = {FILES: files.values}
        for described in survey.repositories.values():
            state |= described.state
        origin = record.origin if stored and not opening.get("empty") else baseline.source
        if not origin:
            state = shared_by_clones(state, record.state)
        kept = _kept(survey, record, files.values)
        write = helper.write_compressed if seeded else helper.write
        comparison = _comparison(record, state, opening, is_clone=not origin)
        helper.wire.limit += write(source=origin or "a clone", kept=kept, new=new, **comparison)
        self._prefetch.run_tasks()
        unstable = files.unstable(_with_content(files.values)) if seeded else []
        reply = helper.read()
        self._refuse_unrelated(replies.commits(reply, ""))
        replies.refuse_conflicts(reply)

        needed = replies.needed(reply, state)
        paths = _with_content(needed.get(FILES, {}))
        # Only a first teleport keeps file times. Later, an old time could hide a change from a
        # build in the sandbox.
        first = seeded or len(needed.get(FILES, {})) == len(files.values)
        if not seeded or paths or needed.keys() - {FILES}:
            self._transfer(needed, paths, reply, first)
        exchange, unstable = secrets.token_hex(16), sorted({*unstable, *files.unstable(paths)})
        filtered = {prefix: each.filtered for prefix, each in survey.repositories.items()}
        helper.write(exchange=exchange, unstable=unstable, filtered=filtered)
        reply = helper.read()
        replies.refuse_conflicts(reply)
        if replaced := replies.replaced(reply):
            note(
                "This replaced work that was made in the workspace. It is kept there for up to "
                f"30 days:\n{listing(replaced)}"
            )
        verify_status(survey, reply, unstable)
        _keep_copies(Contents(workspace_id), survey, files.values)
        kept += survey.included
        baseline.record_teleport(
            state, files.settled_stamps, origin=origin, exchange=exchange, kept=kept
        )
        prune_copies(workspace_id)
        self._warn(needed, unstable, first=not stored)

    def _warn(self, needed: State, unstable: list[str], first: bool) -> None:
        if first:
            warn_of_filters(self._survey)
        warn_of_loose_links(self._survey, needed.get(FILES, {}))
        if unstable:
            warn(f"These changed while being sent, and may be out of date:\n{listing(unstable)}")

    def _refuse_unrelated(self, have: list[str]) -> None:
        """Refuses another project's workspace, since this path may hold a new project by now."""
        top = self._survey.repositories.get("")
        if have and not (top and top.repository.present(have)):
            raise unrelated_history(self._remote_directory)

    def _send_seed(self, meanwhile: Callable[[], object]) -> None:
        seed, size = self._prefetch.seed, self._survey.history_bytes[""]
        with transfer_progress("Sending what is committed", size) as advance:
            thread = ThreadPoolExecutor()
            sending = thread.submit(seed.send, self._helper, advance)
            thread.shutdown(wait=False)  # An interrupt ends ssh, and that ends the thread.
            meanwhile()
            self._prefetch.run_tasks()
            sending.result()

    def _transfer(self, needed: State, paths: list[str], reply: Message, first: bool) -> None:
        survey = self._survey
        total = sum(survey.files[path] for path in paths)
        total += sum(n for at, n in survey.history_bytes.items() if f"repository:{at}" in needed)
        label = f"Sending {counted(len(paths), 'file')}" if paths else "Updating the workspace"
        with (
            transfer_progress(label, total or None) as advance,
            Payload(survey, self._ssh, self._helper, self._remote_directory, advance) as transfer,
        ):
            transfer.files(paths, keep_times=first)
            for prefix in survey.repositories:
                transfer.repository(prefix, needed, reply)
            transfer.finish()
