import subprocess
import sys

import pytest

pytestmark = pytest.mark.sandbox

_WRITE = """
import os, sqlite3, sys
database = sqlite3.connect("a?b.db", isolation_level=None)
database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES (7)")
os._exit(0) if sys.argv[1] == "killed" else database.close()
"""
_READ = """
import pathlib
from onggi_common.agents.builtin.opencode.database import read_rows
print(read_rows(pathlib.Path("a?b.db"), "SELECT x FROM t WHERE x > ?", [1]))
"""
_SCRIPT = """
mount -t tmpfs -o size=1m,nr_inodes=20 small "$1" && cd "$1" && "$0" -c "$2" "$3" || exit
rm -f ./*-shm; cat /dev/zero >fill; eval "$4"
"$0" -c "$5"
"""


@pytest.mark.parametrize("end", ["closed", "killed"])
@pytest.mark.parametrize("also", ["", "seq 20 | xargs touch"], ids=["bytes", "inodes"])
def test_a_database_is_read_whole_on_a_full_disk(tmp_path, end, also):
    arguments = [sys.executable, tmp_path, _WRITE, end, also, _READ]
    command = ["unshare", "--mount", "sh", "-c", _SCRIPT, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "[(7,)]\n", done.stderr
