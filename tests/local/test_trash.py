"""What `delete` takes, what a purge leaves behind, and a real disk that the trash gives back."""

import json
import subprocess

from tests.local.test_full_disk import free, small_disk
from tests.support.repositories import make_repository
from tests.support.waiting import eventually


def trash(laptop):
    return [each["id"] for each in laptop.json("trash")]


def holding(laptop, text):
    """The files of the state directory that hold the text, or have it in their path."""
    search = ["grep", "-rlsF", "--devices=skip", "--exclude-dir=bundles", text, laptop.state]
    found = subprocess.run(search, capture_output=True, text=True).stdout.split()
    return {*found, *map(str, laptop.state.glob(f"*/*{text}*"))}


def test_several_go_at_once_in_any_state_and_a_mistake_deletes_none(laptop):
    project = make_repository(laptop.home / "jar")
    asleep, branchy = (laptop.teleport(project)["workspace"] for _ in range(2))
    laptop.sh(asleep, "echo only >copy.txt")
    laptop.run("hibernate", asleep, "--yes")
    refs = 'seq 10000 | sed "s|.*|create refs/heads/b& $(git rev-parse HEAD)|"'
    laptop.sh(branchy, f"{refs} | git update-ref --stdin")
    laptop.run("delete", asleep, "absent", "--yes", status=1)
    assert "restored for 7 days" in laptop.run("delete", asleep, branchy, status=2).stderr
    assert trash(laptop) == []

    laptop.run("delete", "jar", branchy, asleep[:8], "--yes")
    assert trash(laptop) == [branchy, asleep]
    assert laptop.json("admin", "unknown", "list") == []
    assert {each["status"] for each in laptop.json("admin", "workspace", "list")} == {"trashed"}
    namesake = laptop.teleport(project)["workspace"]
    refusal = laptop.run("delete", "jar", "--purge", "--yes", status=2).stderr
    assert f"{namesake}  not deleted\n  {asleep}  deleted" in refusal

    for each in (asleep, branchy):
        laptop.run("restore", each)
    assert laptop.sh(asleep, "cat copy.txt") == "only\n"
    assert laptop.sh(branchy, "git branch | wc -l") == "10001\n"


def test_a_run_ends_with_its_workspace_and_a_purge_leaves_nothing_of_either(laptop):
    project = make_repository(laptop.home / "crock", {"private-name.txt": "a\n"})
    script = "echo private-output | tee made.txt; curl -s private-host.test; sleep 1000"
    task = ("private-prompt", "--detach", "--json", "--", "sh", "-c", script)
    workspace = json.loads(laptop.run("run", *task, cwd=project).stdout)["workspace"]
    eventually(lambda: "private-host" in laptop.run("egress", "log", workspace).stdout)

    laptop.run("delete", workspace, "--yes")
    [ended] = laptop.json("runs")
    assert (ended["status"], ended["reason"]) == ("failed", "its workspace was deleted")
    assert str(laptop.state / "trees" / workspace) in holding(laptop, workspace)
    assert holding(laptop, "private-")

    laptop.run("delete", workspace, "--purge", "--yes")
    assert (holding(laptop, "private-"), laptop.json("runs")) == (set(), [])
    assert {each for each in holding(laptop, workspace) if "store.sqlite" not in each} == {
        str(laptop.state / "controller.log")
    }


def test_its_time_purges_a_workspace_and_then_the_laptop_forgets_it(new_laptop):
    laptop = new_laptop(ONGGI_TRASH_DAYS="0.00002")
    workspace = laptop.teleport(make_repository(laptop.home / "jar"))["workspace"]
    laptop.run("delete", workspace, "--yes")
    eventually(lambda: not list(laptop.state.glob("workspaces/*")))
    assert trash(laptop) == []
    assert not (laptop.state / "trees" / workspace).exists()


def test_on_a_short_disk_delete_promises_no_restore(new_laptop):
    laptop = new_laptop()
    workspace = laptop.teleport(make_repository(laptop.home / "jar"))["workspace"]
    laptop.run("down")
    laptop.env["ONGGI_DISK_RESERVE"] = "1Pi"
    assert "cannot be undone" in laptop.run("delete", workspace, status=2).stderr
    assert "for good" in laptop.run("delete", workspace, "--yes").stderr


def test_the_trash_gives_a_filling_disk_back_oldest_first(new_laptop):
    laptop = new_laptop(ONGGI_DISK_RESERVE="128Mi")
    project = make_repository(laptop.home / "jar")
    with small_disk(laptop, laptop.state, "size=1g"):
        try:
            old, new, busy = (laptop.teleport(project)["workspace"] for _ in range(3))
            laptop.sh(old, "head -c 400M /dev/zero >~/big")
            laptop.run("delete", old, new, "--yes")
            assert trash(laptop) == [new, old]
            into_the_reserve = free(laptop, laptop.state)[0] - 120 * 2**20
            laptop.sh(busy, f"head -c {into_the_reserve} /dev/zero >~/big")
            eventually(lambda: free(laptop, laptop.state)[0] > 400 * 2**20)
            assert trash(laptop) == [new]
        finally:
            laptop.run("down")


def test_a_removed_runs_ignored_result_is_found_by_what_the_commands_say(new_laptop):
    laptop = new_laptop()
    project = make_repository(laptop.home / "jar", {".gitignore": "out/\n"})
    script = "mkdir out env; echo result >out/a; touch env/pyvenv.cfg"
    done = laptop.run("run", "--rm", "--", "sh", "-c", script, cwd=project)
    [workspace] = trash(laptop)
    assert f"`onggi restore {workspace[:8]}`" in done.stderr
    assert "leaves out what a tool can make again: env/" in done.stdout + done.stderr
    assert "`onggi trash`" in laptop.run("pull", cwd=project, status=2).stderr
    laptop.run("restore", workspace[:8])
    assert laptop.sh(workspace, "cat out/a") == "result\n"
