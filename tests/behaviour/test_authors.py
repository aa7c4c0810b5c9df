"""Each person's commits are their own, in a workspace that is shared or handed over."""

import json
import subprocess
import sys

import pytest

from tests.behaviour.test_sharing import team  # noqa: F401
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.one_runtime

COMMIT = "git commit -q --allow-empty -m x && git log -1 --format='%an <%ae>, %cn'"
ADA, BO = "Ada <ada@example.test>, Ada\n", "Bo Kim <bo@example.test>, Bo Kim\n"
OPEN_TAB = """
import sys
from onggi.api.client import Client
ref, *command = sys.argv[1:]
Client().start_session(ref, "his", cwd="/home/sandbox/jar", size=(80, 24), command=command)
"""


def test_a_guest_the_owner_and_an_heir_each_commit_as_themselves(team):  # noqa: F811
    ada, bo, _ = team
    for person, name, email in ((ada, "Ada", "ada"), (bo, "Bo Kim", "bo")):
        (person.home / ".gitconfig").write_text(f"[user]\nname={name}\nemail={email}@example.test")
    project = make_repository(ada.home / "jar")
    ref = ada.teleport(project)["workspace"]
    ada.run("share", ref, "bo", "--yes")

    def in_a_run(person):
        done = person.run("run", "--workspace", ref, "--jsonl", "--", "sh", "-c", COMMIT)
        return "".join(json.loads(line).get("text", "") for line in done.stdout.splitlines())

    refused = ("--workspace", ref, "--git-repo", "https://git.authors.test/jar", "--no-git-token")
    bo.run("run", *refused, "--", "true", status=1)
    assert [person.sh(ref, COMMIT) for person in (ada, bo, ada)] == [ADA, BO, ADA]
    assert [in_a_run(person) for person in (bo, ada)] == [BO, ADA]

    tab = bo.command([sys.executable, "-c", OPEN_TAB, ref, "sh", "-c", f"{COMMIT} > ~/in-a-tab"])
    subprocess.run(tab, env=bo.env, check=True)
    assert eventually(lambda: ada.sh(ref, "cat ~/in-a-tab || true")) == BO

    ada.run("hibernate", ref, "--yes")
    ada.run("share", ref, "bo", "--transfer", "--yes")
    assert bo.sh(ref, COMMIT) == BO
    bo.run("share", ref, "ada", "--yes")
    assert [person.sh(ref, COMMIT) for person in (ada, bo)] == [ADA, BO]

    # An owner of whom git knows nothing goes by their account's name.
    (ada.home / ".gitconfig").write_text("")
    bo.sh(ref, "rm ~/.local/state/onggi/authors.v1/[0-9]*")
    bo.run("share", ref, "ada", "--transfer", "--yes")
    assert ada.sh(ref, COMMIT) == "ada <ada@localhost>, ada\n"
