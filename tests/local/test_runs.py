"""A run and its stream outlast the controller's process."""

import json

from tests.support.controllers import kill_controller
from tests.support.repositories import make_repository


def test_a_stream_misses_and_repeats_nothing_when_the_controller_is_killed(laptop):
    root = make_repository(laptop.home / "restart")
    lasting = laptop.teleport(root)["workspace"]
    script = "echo before; until [ -e ~/go ]; do sleep 0.05; done; echo after | tee made"

    with laptop.start("run", "--jsonl", "--rm", "--", "sh", "-c", script, cwd=root) as client:
        seen = []
        while not seen or "before" not in seen[-1].get("text", ""):
            seen.append(json.loads(client.stdout.readline() or client.stderr.read()))
        kill_controller(laptop)
        (workspace,) = set(laptop.workspaces()) - {lasting}
        laptop.sh(workspace, "touch ~/go", status=None)  # --rm may take its connection away
        *events, result = seen + [json.loads(line) for line in client.stdout]
        assert client.wait() == 0, client.stderr.read()

    assert [each["offset"] for each in events] == list(range(result["events"]))
    assert "".join(each["text"] for each in events if each["type"] == "output") == "before\nafter\n"
    assert (result["status"], result["removed"]) == ("complete", True)
    assert "+after" in laptop.run("runs", "diff", result["run"]).stdout
    laptop.run("pull", cwd=root)  # the directory's workspace is still the one that lasts
    assert not (root / "made").exists()
