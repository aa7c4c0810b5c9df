"""The laptop's half of the conversation that `onggi_common.trees.wire` describes.

History goes down the conversation's own connection while rsync carries the files on another.
The first time, the sandbox makes the unchanged files from that history, and rsync has the rest.
"""

import secrets
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from onggi.errors import OnggiError, UnreachableError
from onggi.output import listing, warn
from onggi.progress import transfer_progress
from onggi.pulling.contents import Contents
from onggi.pulling.journal import refuse_unfinished
from onggi.ssh import Ssh
from onggi.trees import folders, history, replies
from onggi.trees.copying import Copy
from onggi.trees.fingerprints import Fingerprints
from onggi.trees.git import reported
from onggi.trees.processes import Child
from onggi.trees.survey import Survey
from onggi.trees.verifying import verify_status, warn_of_loose_links
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.state import FILES, Section, State, difference, load_record, save_record
from onggi_common.trees.wire import Wire, exchange_name, sandbox_store

RECEIVER = (SANDBOX_PYTHON, "-m", "onggi_worker.trees")
# A reply names at most what was offered, and some of what the sandbox has of its own.
_REPLY_ALLOWANCE_BYTES = 16 * 2**20
_SSH_FAILED = 255


def send(
    survey: Survey,
    ssh: Ssh,
    workspace_id: str,
    remote_directory: str,
    *,
    new: bool = False,
    on_contact: Callable[[], None] = lambda: None,
) -> None:
    """`new` says that nobody has worked in the workspace. A lost link is an UnreachableError."""
    with reported(), Child(ssh.command([*RECEIVER, remote_directory]), ssh.env) as receiver:
        assert receiver.process.stdin
        wire = Wire(receiver.stdout, receiver.process.stdin, _REPLY_ALLOWANCE_BYTES)
        try:
            try:
                _Sending(survey, ssh, wire, remote_directory).run(workspace_id, new, on_contact)
            except BrokenPipeError:
                replies.read(wire)  # it stopped listening, and may have said why
                raise EOFError from None
        except EOFError:
            with suppress(subprocess.TimeoutExpired):
                receiver.process.wait(timeout=2)
            kind = UnreachableError if receiver.process.returncode == _SSH_FAILED else OnggiError
            words = receiver.last_words()
            raise kind(f"The connection to the workspace ended early. {words}") from None
        finally:
            receiver.stdout.close()


def _kept(survey: Survey, record: dict[str, Any], offered: Section) -> list[str]:
    """Files that went before and are not offered now, which is no reason to delete them there."""
    disk = Disk(survey.root)
    absent = record.get("state", {}).get(FILES, {}).keys() - offered.keys()
    still_here = {path for path in absent if disk.is_file_or_link(path)}
    return sorted(still_here.union(record.get("kept", ())) - offered.keys())


def _packed(survey: Survey, paths: list[str]) -> dict[str, tuple[int, int]]:
    """The mode and time of each file whose content the top repository should hold as it is."""
    top, disk = survey.repositories[""], Disk(survey.root)
    unchanged = top.state.get("index:", {}).keys() - top.status.keys()
    unchanged.difference_update(*top.filtered.values())
    return {
        path: (found.st_mode & 0o777, found.st_mtime_ns)
        for path in paths
        if path in unchanged and (found := disk.lstat(path))
    }


class _Sending:
    def __init__(self, survey: Survey, ssh: Ssh, wire: Wire, remote_directory: str) -> None:
        self._survey, self._ssh, self._wire = survey, ssh, wire
        self._remote_directory = remote_directory

    def run(self, workspace_id: str, new: bool, on_contact: Callable[[], None]) -> None:
        survey, wire = self._survey, self._wire
        name = exchange_name(self._remote_directory)
        record_path = folders.of_workspace(workspace_id) / f"{name}.json"
        refuse_unfinished(survey.root)
        record = load_record(record_path)
        base: State = record.get("state", {})
        files = Fingerprints(survey, base.get(FILES, {}), record.get("stamps", {}))
        state = {FILES: files.values}
        for described in survey.repositories.values():
            state |= described.state

        greeting = replies.read(wire)
        in_step = greeting.get("exchange") == record.get("exchange", "none")
        on_contact()
        changes = difference(base if in_step else {}, state)
        synced = {path: base.get(FILES, {}).get(path) for path in record.get("synced", ())}
        kept = _kept(survey, record, files.values)
        wire.limit += wire.write(
            source=str(survey.root),
            since=in_step,
            changes=changes,
            synced=synced,
            pulled={
                section: {name: base.get(section, {}).get(name) for name in names}
                for section, names in record.get("pulled", {}).items()
            },
            kept=kept,
            new=new,
        )
        del changes
        reply = replies.read(wire)
        self._refuse_unrelated(replies.commits(reply, ""))
        replies.refuse_conflicts(reply)

        needed = replies.needed(reply, state)
        paths = [path for path, value in needed.get(FILES, {}).items() if has_content(value)]
        self._transfer(needed, paths, reply, bool(greeting.get("unpacks")))
        exchange, unsteady = secrets.token_hex(16), files.unsteady(paths)
        filtered = {prefix: each.filtered for prefix, each in survey.repositories.items()}
        wire.write(exchange=exchange, unsteady=unsteady, filtered=filtered)
        reply = replies.read(wire)
        replies.refuse_conflicts(reply)
        verify_status(survey, reply, unsteady)
        Contents(workspace_id).keep_teleported(survey, files.values)
        save_record(
            record_path,
            source=str(survey.root),
            directory=self._remote_directory,
            exchange=exchange,
            state=state,
            stamps=files.settled_stamps,
            kept=[*kept, *survey.included],
        )
        if not record and (
            names := {name for each in filtered.values() for name in each} - {"lfs"}
        ):
            warn(
                "These git filters stay on this machine, so what is committed in the workspace is "
                f"stored without them:\n{listing(sorted(names))}"
            )
        warn_of_loose_links(survey, needed.get(FILES, {}))
        if unsteady:
            warn(f"These changed while being sent, and may be out of date:\n{listing(unsteady)}")

    def _refuse_unrelated(self, have: list[str]) -> None:
        """The same path on the laptop may hold another project by now."""
        top = self._survey.repositories.get("")
        if have and not (top and top.repository.present(have)):
            raise replies.unrelated(self._remote_directory)

    def _transfer(
        self, needed: State, paths: list[str], reply: replies.Reply, unpacks: bool
    ) -> None:
        survey = self._survey
        incoming = f"{sandbox_store(self._remote_directory)}/incoming"
        total = sum(survey.files[path] for path in paths)
        total += sum(n for at, n in survey.history_bytes.items() if f"repository:{at}" in needed)
        label = f"Sending {len(paths):,} {'file' if len(paths) == 1 else 'files'}"
        # Later, a file's old time could hide it from a build that has run in the sandbox.
        first = len(needed.get(FILES, {})) == len(survey.files) + len(survey.directories)
        packed = _packed(survey, paths) if unpacks and first and "repository:" in needed else {}
        with transfer_progress(label, total) as advance, ExitStack() as running:
            copies = []

            def start_copying(names: list[str]) -> None:
                if names:
                    copy = Copy(self._ssh, survey.root, names, f"{incoming}/files", advance, first)
                    copies.append(running.enter_context(copy))

            start_copying([path for path in paths if path not in packed])
            for prefix, described in survey.repositories.items():
                self._send_history(prefix, needed, reply, advance)
                if objects := needed.get(f"lfs:{prefix}"):
                    source, target = (
                        described.lfs_directory,
                        f"{incoming}/lfs/{exchange_name(prefix)}",
                    )
                    copy = Copy(self._ssh, source, objects, target, advance, keep_times=False)
                    copies.append(running.enter_context(copy))
            if packed:
                self._wire.write(unpack=packed)
                left = replies.left(replies.read(self._wire), packed)
                advance(sum(survey.files[path] for path in packed.keys() - left))
                start_copying(left)
            for copy in copies:
                copy.finish()

    def _send_history(
        self, prefix: str, needed: State, reply: replies.Reply, advance: Callable[[int], None]
    ) -> None:
        described = self._survey.repositories[prefix]
        # When a shallow clone is deepened, what is new lies behind commits that the sandbox has.
        whole = f"shallow:{prefix}" in reply["need"]
        objects = history.missing_objects(described, needed, replies.commits(reply, prefix), whole)
        if not objects:
            return
        self._wire.write(pack=prefix)
        with closing(history.pack(described, objects)) as blocks:
            for block in blocks:
                self._wire.write_block(block)
                advance(len(block))
        self._wire.write_block(b"")
