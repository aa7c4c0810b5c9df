"""A template's `install`, `services` and `setup`, from a detached teleport to a wake."""

import json

from tests.support.repositories import make_repository

TEMPLATE = {
    "install": ["echo install >> ~/ran; echo served > page"],
    "services": {
        "web": {
            "run": "echo web >> ~/ran; exec python3 -m http.server -b 127.0.0.1 8000",
            "ready": "curl -fs localhost:8000/page",
        }
    },
    "setup": ["curl -fs localhost:8000/page >> ~/ran"],
}


def test_exec_waits_for_all_three_and_after_a_wake_for_the_service(laptop):
    project = make_repository(laptop.home / "jar", {"kimchi_workspace.yaml": json.dumps(TEMPLATE)})
    workspace = laptop.teleport(project)["workspace"]
    assert laptop.sh(workspace, "cat ~/ran").split() == ["install", "web", "served"]
    assert "End that" not in laptop.run("hibernate", workspace).stderr
    woken = laptop.run(
        "exec", workspace, "--", "sh", "-c", "curl -fs localhost:8000/page ; cat ~/ran"
    )
    assert woken.stdout.split() == ["served", "install", "web", "served", "web"]
    assert "had stopped" not in woken.stderr
    tabs = {"main": True, "install": False, "web": True, "setup": False}
    assert laptop.sessions(workspace) == tabs
