"""The sandbox's half of the conversation that `onggi_common.trees.wire` describes.

The record holds the laptop's state at the last exchange, never the sandbox's own. So work done here
keeps counting as a change, however many teleports follow.
"""

import fcntl
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from onggi_common.helpers import BusyError, Wire
from onggi_common.trees.files import has_content
from onggi_common.trees.git import TreeError
from onggi_common.trees.state import FILES, State, changed, load_record, prefixes, save_record
from onggi_worker.trees import comparison
from onggi_worker.trees.apply import place, verify
from onggi_worker.trees.backups import Backups
from onggi_worker.trees.digest_cache import cache_seed_files
from onggi_worker.trees.mending import marked_unflushed, repair
from onggi_worker.trees.seed import take_seed
from onggi_worker.trees.staging_area import Staging

_LOCK_WAIT_SECONDS = 10


def receive(wire: Wire, root: Path, store: Path) -> None:
    repair()
    with _locked(store), ExitStack() as placing:
        record_path = store / "record.json"
        occupied = comparison.is_occupied(root)
        record = load_record(record_path) if occupied else {}
        wire.write(exchange=record.get("exchange"), empty=not occupied)

        staging = Staging(store / "incoming")
        staging.begin()
        if seeded := "seed" in (offer := wire.read_compressed()):
            take_seed(wire, staging, offer["seed"])
            offer = wire.read_compressed()
        # A clone sends its own baseline, and the first sender's record stays as it is.
        if "base" in offer:
            record_path = store / "clone.json"
            record = {"source": offer["source"], "state": offer["base"]}
        if occupied and record.get("source") != offer["source"]:
            origin = f"the tree of {record['source']}" if record else "files of another origin"
            wire.write(refusal=f"{root} in the workspace already holds {origin}.")
            return
        base = comparison.settled(root, record.get("state", {}), record.get("pending", {}))
        if record:
            base = changed(changed(base, {FILES: offer["synced"]}), offer["pulled"])
        wanted = changed(base if offer["since"] else {}, offer["changes"])
        kept = {path: base.get(FILES, {}).get(path) for path in offer["kept"]}
        wanted = changed(wanted, {FILES: kept})
        plan = comparison.Plan(root, base, wanted)
        have = {prefix: plan.commits_in_common(prefix) for prefix in prefixes(plan.edits) | {""}}
        if plan.conflicts:
            wire.write(conflicts=plan.conflicts, have=have)
            return
        if seeded and plan.present.repository(""):
            raise TreeError(f"{root}/.git has just appeared. Run the teleport again.")
        staging.prepare(plan)
        need = {section: list(edits) for section, edits in plan.edits.items()}
        wire.write(need=_not_in_seed(need, staging) if seeded else need, have=have)

        while "exchange" not in (message := wire.read()):
            if "pack" in message:
                staging.take_pack(plan, message["pack"], wire.read_blocks())
            else:
                staging.take_file(message, wire.read_block())
        wanted = _as_arrived(wanted, base, staging, message)
        staging.check(plan.edits, wanted)
        staging.flush(plan.edits)

        # The plan is made again, since an agent may have kept working here during the transfer.
        needed, plan = plan.edits, comparison.Plan(root, base, wanted)
        plan.confine_to(needed)
        if plan.conflicts:
            wire.write(conflicts=plan.conflicts)
            return
        replaced = Backups(plan, store, offer["pulled"] if record else {}).keep(staging.files)
        placing.enter_context(marked_unflushed(root, staging.files, staging.made))
        source = offer["source"]
        save_record(record_path, source=source, state=base, pending=plan.edits)
        placed_after = record_path.stat().st_ctime_ns
        place(plan, staging, have, message["filtered"])
        # Status is compared only for an untouched tree, since work done here rightly changes it.
        untouched = offer["new"] or not occupied
        with ThreadPoolExecutor() as pool:
            status = pool.submit(comparison.statuses, root, wanted) if untouched else None
            verify(plan)
            exchange = None if message["unstable"] else message["exchange"]
            save_record(record_path, source=source, state=wanted, exchange=exchange)
            staging.discard()
            cache_seed_files(store, staging.made, placed_after)
        placing.close()
        wire.write(status=status and status.result(), replaced=replaced)


def _not_in_seed(need: dict[str, list[str]], staging: Staging) -> dict[str, list[str]]:
    # The seed's pack has all of the top repository except its LFS objects.
    rest = {key: names for key, names in need.items() if key == "lfs:" or key.partition(":")[2]}
    return rest | {FILES: [path for path in need.get(FILES, ()) if path not in staging.made]}


def _as_arrived(wanted: State, base: State, staging: Staging, message: dict[str, Any]) -> State:
    """Accepts whatever rsync copied of a file that was being written, such as a log."""
    caught = {}
    for path in message["unstable"]:
        value = staging.value(path)
        caught[path] = value if has_content(value) else base.get(FILES, {}).get(path)
    return changed(wanted, {FILES: caught})


@contextmanager
def _locked(store: Path) -> Iterator[None]:
    store.mkdir(parents=True, exist_ok=True)
    # The receiver of an interrupted teleport holds the lock until it notices the lost link.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    with (store / "lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise BusyError(
                        "Another teleport into this directory is under way. Wait for it to end."
                    ) from None
                time.sleep(0.05)
        yield
