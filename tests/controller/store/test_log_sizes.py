import contextlib
import subprocess
import sys

from onggi_controller.server.logs import MAX_LOG_BYTES
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, audit
from onggi_controller.store.database import Store

CHATTY = """
import logging, pathlib
from onggi_controller.server.logs import start_logging
start_logging("text", pathlib.Path.cwd())
for _ in range(1700):
    logging.warning("x" * 10_000)
raise SystemExit("last words")
"""


def test_the_embedded_controllers_log_is_rotated_while_it_runs(tmp_path):
    with (tmp_path / "controller.log").open("a") as log:
        subprocess.run([sys.executable, "-c", CHATTY], cwd=tmp_path, stdout=log, stderr=log)
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.keys() == {"controller.log", "controller.log.1"}
    assert max(sizes.values()) <= MAX_LOG_BYTES
    assert (tmp_path / "controller.log").read_text().endswith("x\nlast words\n")


def test_a_flood_of_audit_events_drops_only_its_own_users_oldest(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "MAX_EVENTS_A_USER", 3)
    monkeypatch.setattr(audit, "TRIM_EVERY", 5)
    store = Store.open(tmp_path, Settings())
    with contextlib.closing(store), store.transaction(writes=True) as db:
        quiet, loud = (accounts.create_key(db, name, "default")[1].user.id for name in "ab")
        for number, user in enumerate([quiet] + [loud] * 19):
            audit.record(db, user, "secret.set", None, {"n": number})
        assert [each.details["n"] for each in audit.newest(db, 100)] == [0, 17, 18, 19]
