"""The laptop's half of the conversation that `onggi_common.trees.wire` describes.

History goes down the conversation's own connection while rsync carries the files on another.
"""

import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing

from onggi.errors import OnggiError
from onggi.output import listing, warn
from onggi.progress import transfer_progress
from onggi.ssh import Ssh
from onggi.trees import history, replies
from onggi.trees.copying import Copy
from onggi.trees.fingerprints import Fingerprints
from onggi.trees.git import reported
from onggi.trees.processes import Child
from onggi.trees.survey import Survey
from onggi_common.home.paths import state_directory
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, State, difference, load_record, save_record
from onggi_common.trees.wire import Wire, exchange_name, nonsense, sandbox_store

RECEIVER = ("/opt/onggi/bin/python", "-m", "onggi_worker.trees")
# A reply names at most what was offered, and some of what the sandbox has of its own.
_REPLY_ALLOWANCE_BYTES = 16 * 2**20


def send(survey: Survey, ssh: Ssh, workspace_id: str, remote_directory: str) -> None:
    with reported(), Child(ssh.command([*RECEIVER, remote_directory]), ssh.env) as receiver:
        assert receiver.process.stdin
        wire = Wire(receiver.stdout, receiver.process.stdin, _REPLY_ALLOWANCE_BYTES)
        try:
            try:
                _Sending(survey, ssh, wire, remote_directory).run(workspace_id)
            except BrokenPipeError:
                replies.read(wire)  # it stopped listening, and may have said why
                raise EOFError from None
        except EOFError:
            raise OnggiError(
                f"The connection to the workspace ended early. {receiver.last_words()}\n"
                "Run the teleport again to carry on."
            ) from None
        finally:
            receiver.stdout.close()


class _Sending:
    def __init__(self, survey: Survey, ssh: Ssh, wire: Wire, remote_directory: str) -> None:
        self._survey, self._ssh, self._wire = survey, ssh, wire
        self._remote_directory = remote_directory

    def run(self, workspace_id: str) -> None:
        survey, wire = self._survey, self._wire
        name = exchange_name(self._remote_directory)
        record_path = state_directory() / "trees" / workspace_id / f"{name}.json"
        record = load_record(record_path)
        base: State = record.get("state", {})
        files = Fingerprints(survey, base.get(FILES, {}), record.get("stamps", {}))
        state = {FILES: files.values}
        for described in survey.repositories.values():
            state |= described.state

        in_step = replies.read(wire).get("exchange") == record.get("exchange", "none")
        changes = difference(base if in_step else {}, state)
        wire.limit += wire.write(source=str(survey.root), since=in_step, changes=changes)
        del changes
        reply = replies.read(wire)
        self._refuse_unrelated(replies.commits(reply, ""))
        replies.refuse_conflicts(reply)

        needed = replies.needed(reply, state)
        paths = [path for path, value in needed.get(FILES, {}).items() if has_content(value)]
        self._transfer(needed, paths, reply)
        exchange, unsteady = secrets.token_hex(16), files.unsteady(paths)
        filtered = {prefix: each.filtered for prefix, each in survey.repositories.items()}
        wire.write(exchange=exchange, unsteady=unsteady, filtered=filtered)
        reply = replies.read(wire)
        replies.refuse_conflicts(reply)
        differing = self._differing_status(reply)
        save_record(
            record_path,
            source=str(survey.root),
            directory=self._remote_directory,
            exchange=exchange,
            state=state,
            stamps=files.settled_stamps,
        )
        if not record and (
            names := {name for each in filtered.values() for name in each} - {"lfs"}
        ):
            warn(
                "These git filters stay on this machine, so what is committed in the workspace is "
                f"stored without them:\n{listing(sorted(names))}"
            )
        if unsteady:
            warn(f"These changed while being sent, and may be out of date:\n{listing(unsteady)}")
        if differing := differing.difference(unsteady):
            warn(
                "The files, index and history all arrived intact, yet `git status` in the "
                f"workspace differs on these:\n{listing(sorted(differing))}"
            )

    def _refuse_unrelated(self, have: list[str]) -> None:
        """The same path on the laptop may hold another project by now."""
        top = self._survey.repositories.get("")
        if have and not (top and top.repository.present(have)):
            raise replies.unrelated(self._remote_directory)

    def _transfer(self, needed: State, paths: list[str], reply: replies.Reply) -> None:
        survey = self._survey
        incoming = f"{sandbox_store(self._remote_directory)}/incoming"
        total = sum(survey.files[path] for path in paths)
        total += sum(n for at, n in survey.history_bytes.items() if f"repository:{at}" in needed)
        label = f"Sending {len(paths):,} {'file' if len(paths) == 1 else 'files'}"
        # Later, a file's old time could hide it from a build that has run in the sandbox.
        first = len(needed.get(FILES, {})) == len(survey.files) + len(survey.directories)
        with transfer_progress(label, total) as advance, ExitStack() as running:
            copies = []
            if paths:
                copy = Copy(self._ssh, survey.root, paths, f"{incoming}/files", advance, first)
                copies.append(running.enter_context(copy))
            for prefix, described in survey.repositories.items():
                self._send_history(prefix, needed, reply, advance)
                if objects := needed.get(f"lfs:{prefix}"):
                    source, target = (
                        described.lfs_directory,
                        f"{incoming}/lfs/{exchange_name(prefix)}",
                    )
                    copy = Copy(self._ssh, source, objects, target, advance, keep_times=False)
                    copies.append(running.enter_context(copy))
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

    def _differing_status(self, reply: replies.Reply) -> set[str]:
        if "status" not in reply:
            raise nonsense()
        differing: set[str] = set()
        for prefix, described in self._survey.repositories.items():
            if (there := replies.status(reply, prefix)) is not None:
                here = {path: codes.replace("!!", "") for path, codes in described.status.items()}
                paths = (p for p in here | there if here.get(p, "") != there.get(p, ""))
                differing.update(prefix + path for path in paths)
        return differing.difference(self._survey.held_back)
