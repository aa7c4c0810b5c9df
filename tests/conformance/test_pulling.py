"""`onggi pull` of what the stock client's `/teleport` sent."""

import json

import pytest

from tests.conformance import commands
from tests.conformance.client import HOME, Kimchi
from tests.conformance.commands import HARNESS, attached, how_started, ssh
from tests.conformance.seats import KimchiMirror
from tests.support.api import read_until
from tests.support.repositories import git, make_repository, write_files

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.


def turn(id, parent, text):
    message = {"role": "user", "content": text, "timestamp": 0}
    return json.dumps({"type": "message", "id": id, "parentId": parent, "message": message})


@pytest.mark.one_runtime
def test_the_upload_is_the_base_and_the_conversation_comes_home(seat):
    laptop = seat.laptop
    root = make_repository(laptop.home / "brine", {"edited": "1\n", "reverted": "1\n"})
    write_files(root, {"edited": "2\n", "reverted": "2\n", "untracked": "2\n"})
    header = {"type": "session", "version": 3, "id": "0a1b2c3d", "cwd": str(root)}
    header["timestamp"] = "2026-08-21T10:00:00.000Z"
    history = f"{json.dumps(header)}\n{turn('a', None, 'Asked at home')}\n"
    with KimchiMirror(seat.network):
        worker, session, _ = commands.teleport(Kimchi(seat), "Brine", root, history.encode())
    with attached(worker, session) as socket:
        read_until(socket, b"kimchi is ready")
    _, file = how_started(worker, f"{HOME}/brine")["argv"]
    work = "cd brine && echo 3 >edited && git checkout -q reverted && rm untracked"
    ssh(worker, f"{work} && cat >>{file}", input=f"{turn('b', 'a', 'Asked there')}\n")

    said = laptop.run("pull", worker.id, cwd=root).stderr
    assert git(root, "status", "--short") == " M edited\n"
    assert (root / "edited").read_text() == "3\n"
    assert "Brought the Kimchi conversation home" in said
    (arrived,) = (laptop.home / HARNESS).glob("sessions/*/*.jsonl")
    assert "Asked there" in arrived.read_text()

    commands.teleport(Kimchi(seat), "Brine", root, history.encode())
    listed = ssh(worker, f"head -qn1 {HARNESS}/sessions/*/*.jsonl").stdout.splitlines()
    assert len({json.loads(each)["id"] for each in listed}) == 2
    laptop.run("delete", worker.id, "--yes", "--purge")
