"""Small filesystems that are really full: a workspace's own, and one shared with the store."""

import contextlib
import json
import subprocess
import uuid

import pytest

from tests.behaviour.test_ssh import HOST, openssh
from tests.support.laptop import Laptop
from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually

CONVERSATION = str(uuid.UUID(int=1))
# The bytes, and then the inodes.
FILL = "cat /dev/zero >{0}/fill; n=0; while true >{0}/fill.$((n += 1)); do :; done; true"


def shell(laptop, script):
    """Runs where the laptop's mounts are seen."""
    command = laptop.command(["bash", "-c", script])
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def small_disk(laptop, path, options):
    path.mkdir(exist_ok=True)
    shell(laptop, f"mount -t tmpfs -o mode=700,{options} small {path}")
    try:
        yield
    finally:
        shell(laptop, f"umount --lazy {path}")


def free(laptop, path):
    blocks, size, inodes = map(int, shell(laptop, f"stat -fc '%a %S %d' {path}").split())
    return blocks * size, inodes


def hibernate(laptop, workspace):
    laptop.run("hibernate", workspace)
    eventually(lambda: laptop.workspaces()[workspace]["status"] == "hibernated")


def test_a_full_volume_wakes_gives_a_shell_and_lets_its_work_out(new_laptop):
    laptop = new_laptop(ONGGI_DISK_RESERVE="0")
    project = make_repository(laptop.home / "project")
    workspace = laptop.teleport(project)["workspace"]
    said = {"type": "user", "uuid": CONVERSATION, "parentUuid": None, "sessionId": CONVERSATION}
    said |= {"cwd": "/home/sandbox/project", "message": {"role": "user", "content": "Tidy up."}}
    folder = "~/.claude/projects/-home-sandbox-project"
    laptop.sh(
        workspace,
        "echo one >committed; git add .; git commit -qm There; echo two >>README.md; "
        f"echo three >untracked; echo four >~/notes; mkdir -p {folder}; "
        f"echo '{json.dumps(said)}' >{folder}/{CONVERSATION}.jsonl",
    )
    hibernate(laptop, workspace)
    (home,) = (each.parent for each in laptop.state.glob("workspaces/*/home/notes"))
    shell(laptop, f"cp -a {home} copy")
    with small_disk(laptop, home, "size=8m,nr_inodes=400"):
        shell(laptop, f"cp -a copy/. {home}")
        laptop.sh(workspace, FILL.format("~"))
        hibernate(laptop, workspace)
        shell(laptop, FILL.format(home).replace("/fill", "/rest"))  # whatever the stop set free
        assert free(laptop, home) == (0, 0)

        briefed = 'test -s "$SSL_CERT_FILE" -a -s "$GIT_CONFIG_SYSTEM" && echo briefed'
        assert laptop.sh(workspace, briefed) == "briefed\n"
        typed = "echo $((6 * 7))\nexit\n"
        assert "42" in openssh(laptop, workspace, "ssh", "-tt", HOST, input=typed)
        paths = ("--source", "/home/sandbox/notes", "--target", str(laptop.home / "notes"))
        laptop.run("sync", "down", *paths, cwd=project)
        laptop.run("pull", cwd=project)

        assert free(laptop, home) == (0, 0)
        laptop.run("down")
    assert (laptop.home / "notes").read_text() == "four\n"
    assert git(project, "log", "-1", "--format=%s") == "There\n"
    assert git(project, "status", "--short") == " M README.md\n?? untracked\n"
    (transcript,) = laptop.home.glob(f".claude/projects/*/{CONVERSATION}.jsonl")
    assert "Tidy up." in transcript.read_text()


@pytest.fixture(scope="module")
def shared(network, tmp_path_factory):
    """A controller on a small disk, and two workspaces."""
    laptop = Laptop(tmp_path_factory.mktemp("laptop"), network, {"ONGGI_DISK_RESERVE": "128Mi"})
    with small_disk(laptop, laptop.state, "size=768m,nr_inodes=20000"), contextlib.closing(laptop):
        projects = [make_repository(laptop.home / name) for name in ("greedy", "neighbour")]
        yield laptop, *(laptop.teleport(each)["workspace"] for each in projects)


def test_the_workspace_that_eats_the_reserve_is_stopped_and_can_be_cleaned(shared):
    laptop, greedy, neighbour = shared
    laptop.sh(neighbour, "head -c 48M /dev/zero >earlier; touch /tmp/same-start")
    room = free(laptop, laptop.state)[0] - 2**27
    # A tmpfs is measured by walks, which this writer leaves time for.
    slowly = "while head -c 2M /dev/zero >>log; do sleep 0.1; done"
    laptop.sh(greedy, f"head -c {room} /dev/zero >log; {slowly}", status=None)

    eventually(lambda: laptop.workspaces()[greedy]["status"] == "hibernated")
    assert "disk was nearly full" in laptop.workspaces()[greedy]["last_stop"]
    assert 0 < free(laptop, laptop.state)[0] < 2**27
    laptop.sh(neighbour, "test -e /tmp/same-start && echo more >>earlier")
    assert "not supported" in laptop.sh(greedy, "fallocate -l 64M big 2>&1", status=1)
    laptop.sh(greedy, "fallocate -l 4K big && fallocate --punch-hole -l 8G big")
    assert int(laptop.sh(greedy, "git commit -qm Late --allow-empty; stat -c %s log")) > room
    assert laptop.sh(greedy, "rm log; git log -1 --format=%s") == "Late\n"


def test_a_controller_on_a_full_disk_starts_wakes_refuses_clearly_and_deletes(shared):
    laptop, greedy, neighbour = shared
    laptop.run("down")
    # As after an upgrade, which has no room for its own bundle.
    shell(laptop, f"cd {laptop.state}/bundles && mv $(ls -t | head -1) earlier")
    fill = FILL.format(laptop.state)
    shell(laptop, fill)
    assert free(laptop, laptop.state) == (0, 0)

    assert laptop.sh(neighbour, "cat README.md") == "hello\n"
    refused = laptop.run("teleport", cwd=make_repository(laptop.home / "third"), status=1)
    assert "ONGGI_DISK_RESERVE" in refused.stderr
    shell(laptop, fill.replace("/fill", "/again"))
    laptop.run("delete", greedy, "--yes")
    eventually(lambda: list(laptop.workspaces()) == [neighbour])

    # A file in its place, or the controller might set room aside again meanwhile.
    spare = laptop.state / "spare.v1"
    shell(laptop, f"rm -r {spare}; touch {spare}")
    names = ["neighbour"]

    def refusal():
        # The purge gives room back some time after the delete, and then so does the store's log.
        shell(laptop, fill.replace("/fill", f"/last{len(names)}"))
        done = laptop.run("rename", neighbour, name := f"name-{len(names)}", status=None)
        if done.returncode:
            return done
        names.append(name)
        return None

    refused = eventually(refusal)
    assert (refused.returncode, "the server's disk is full" in refused.stderr) == (1, True)
    shell(laptop, f"rm {laptop.state}/last* {laptop.state}/again*")
    assert [each["name"] for each in laptop.workspaces().values()] == names[-1:]
    laptop.run("rename", neighbour, "renamed")
