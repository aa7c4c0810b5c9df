"""The progress that teleport and sync both read from rsync."""

import subprocess

from onggi.transfer.rsync import follow_progress
from tests.support.repositories import write_files


def test_every_byte_of_every_file_is_counted_once(tmp_path):
    sizes = {"a": 3_000_000, "b": 7, "c": 0, "d": 100_000}
    write_files(tmp_path / "from", {name: bytes(size) for name, size in sizes.items()})
    with (tmp_path / "output").open("w+b") as output:
        command = ["rsync", "-r", "--progress", "from/", "to"]
        subprocess.run(command, cwd=tmp_path, stdout=output, check=True)
        output.seek(0)
        steps = []
        follow_progress(output, steps.append)
    assert sum(steps) == sum(sizes.values())
