"""A fork of a workspace that is being written to is a copy of one moment."""

import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

# The ballast lies between what git and SQLite write together, and takes a while to pack.
START = """
head -c 12M /dev/urandom > .git/logs/ballast; head -c 12M /dev/urandom > ~/wal.db-ballast
commit='while date +%N > note; git add note; git commit -qm more; do sleep 0.05; done'
nohup sh -c "$commit" >/dev/null 2>&1 &
for mode in delete wal; do nohup /opt/onggi/bin/python bank.py $mode >/dev/null 2>&1 & done
until [ -e ~/delete.ready -a -e ~/wal.ready -a -e note ]; do sleep 0.1; done
"""
BANK = """
import os, random, sqlite3, sys, time
os.chdir(os.environ["HOME"])
db = sqlite3.connect(f"{sys.argv[1]}.db")
db.execute(f"pragma journal_mode={sys.argv[1]}")
db.execute("pragma synchronous=off")
db.execute("create table accounts (id integer primary key, balance, padding)")
with db:
    db.executemany("insert into accounts values (?, 0, randomblob(2000))", zip(range(4000)))
open(f"{sys.argv[1]}.ready", "w").close()
while True:
    with db:
        for amount in (1, -1):
            change = "update accounts set balance = balance + ? where id = ?"
            db.execute(change, (amount, random.randrange(4000)))
    time.sleep(0.002)
"""
AUDIT = """
import os, sqlite3
for mode in ("delete", "wal"):
    db = sqlite3.connect(os.path.expanduser(f"~/{mode}.db"))
    print(*db.execute("pragma integrity_check"), *db.execute("select sum(balance) from accounts"))
"""
CHECK = "git fsck --no-dangling 2>&1 && git log >/dev/null && /opt/onggi/bin/python audit.py"


def test_a_fork_made_while_git_commits_and_sqlite_writes_is_sound(laptop):
    root = make_repository(laptop.home / "busy", {"bank.py": BANK, "audit.py": AUDIT})
    source = laptop.teleport(root)["workspace"]
    laptop.sh(source, START)
    fork = laptop.json("fork", source)["workspace"]
    assert laptop.sh(fork, CHECK) == "('ok',) (0,)\n" * 2
    head = laptop.sh(source, "git rev-parse HEAD")
    eventually(lambda: laptop.sh(source, "git rev-parse HEAD") != head)
    assert all(laptop.sessions(source).values())
