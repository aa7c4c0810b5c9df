"""A workspace is watched, used and then handed over, by people on different machines."""

import contextlib
import json
import uuid

import pytest

from onggi_common.agents import registry
from onggi_common.agents.interface import Place
from tests.support.controllers import controller_url, new_key
from tests.support.laptop import Laptop
from tests.support.mocks import HttpsMock
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.tmux import Tmux

HOST = "api.sharing.test"
CALL = f'curl -sS -H "Authorization: Bearer $TOKEN" https://{HOST} || true'
TALK = str(uuid.UUID(int=1))
TURNS = [
    {"type": "session", "version": 3, "id": TALK},
    {"type": "message", "id": "a", "message": {"role": "user", "content": "Salt the cabbage."}},
]
CONVERSE = f"""
import os, sys, pathlib
from onggi_common.agents import interface, registry
place = interface.Place(pathlib.Path.home(), pathlib.Path("app").resolve())
files = {{"session.jsonl": sys.stdin.buffer.read()}}
registry.adapter("pi").import_bundle(place, interface.Bundle("pi", "{TALK}", files))
"""


@pytest.fixture
def team(runtime, laptop, network, request, tmp_path):
    """Two users of one server, and its administrator."""
    if runtime == "kubernetes":
        release = request.getfixturevalue("release")
        people = [release.laptop(tmp_path / name, name) for name in ("ada", "bo")]
        with contextlib.closing(people[0]), contextlib.closing(people[1]):
            yield *people, release.admin
        return
    server = {"ONGGI_ENDPOINT": controller_url(laptop)}
    people = [
        Laptop(tmp_path / name, network, server | {"ONGGI_API_KEY": new_key(laptop, name)["key"]})
        for name in ("ada", "bo")
    ]
    yield *people, lambda *arguments: laptop.run("admin", *arguments).stdout


@pytest.fixture
def api(network, tmp_path_factory):
    with HttpsMock(network, HOST, tmp_path_factory.mktemp("api"), trusted=True) as api:
        yield api


def test_a_teammate_watches_then_works_then_takes_over(team, api, request):
    ada, bo, admin = team
    template = json.dumps({"egressPolicy": {"allowed": [f"{HOST}:443"]}})
    files = {"kimchi_workspace.yaml": template, "app/a": "1\n2\n3\n4\n5\n", "b": "b\n"}
    project, clone = make_repository(ada.home / "jar", files), bo.home / "my jar"
    git(project, "clone", "-q", ".", clone)
    commit(project, {"b": "not pushed\n"}, "Ada's")
    ref = ada.teleport(project / "app", "main", "--", "sh", "-c", "echo ready; cat")["workspace"]
    ada.run("secret", "set", "TOKEN", "--host", HOST, "--workspace", ref, input="adas-real-value")
    assert bo.workspaces() == {}

    tmux = Tmux(bo.env, 160)
    request.addfinalizer(tmux.close)
    attach = bo.command([bo.program, "attach", ref, "main"])
    ada.run("share", ref, "bo", "--read-only")
    assert "ada (read-only)" in bo.run("remote-sessions").stdout
    assert "only watch" in bo.run("pull", ref, cwd=clone, status=1).stderr
    tmux.start(attach)
    tmux.wait_for("ready")
    tmux.wait_for("read-only")
    ada.run("share", ref, "bo", "--revoke")
    tmux.wait_for("status=1")
    assert "ada has revoked your access to jar" in tmux.text()

    asked = ada.run("share", ref, "bo", status=2).stderr
    assert f"TOKEN for {HOST}" in asked
    assert ada.json("share", ref) == []
    (share,) = ada.json("share", ref, "bo", "--yes")
    assert (share["user"], share["read_only"]) == ("bo", False)
    assert "only ada" in bo.run("delete", ref, "--yes", status=1).stderr
    placeholder = bo.sh(
        ref,
        f"{CALL} >&2; printenv TOKEN; sed -i s/5/five/ app/a"
        " && git -c user.name=A -c user.email=a@a.test commit -qam Work && echo draft >draft",
    ).split()[-1]
    assert api.requests[-1].headers["Authorization"] == "Bearer adas-real-value"
    commit(clone, {"c": "mine\n"}, "Bo's")
    write_files(clone, {"app/a": "one\n2\n3\n4\n5\n", "notes": "mine\n"})
    bo.run("pull", ref, cwd=clone)
    assert {"Ada's", "Work", "Bo's"} <= set(git(clone, "log", "--format=%s").splitlines())
    assert git(clone, "status", "--short") == " M app/a\n?? draft\n?? notes\n"
    assert (clone / "app/a").read_text() == "one\n2\n3\n4\nfive\n"
    ada.run("pull", ref, cwd=project)
    assert git(project, "log", "-1", "--format=%s") == "Work\n"
    assert git(project, "status", "--short") == "?? draft\n"
    send = ("run", "Read", "--workspace", ref, "--allow-dirty", "--", "grep", "-qx")
    bo.run(*send, "mine", "notes", cwd=clone)

    talk = "".join(f"{json.dumps(each)}\n" for each in TURNS)
    ada.run("exec", ref, "--", "/opt/onggi/bin/python", "-c", CONVERSE, input=talk)
    assert "stop working there:\n  TOKEN" in ada.run("share", ref, "bo", "--transfer", "-y").stderr
    assert ada.workspaces() == {}
    api.requests.clear()
    bo.sh(ref, f"TOKEN={placeholder}; {CALL}; echo more >>draft")
    assert not [each for each in api.requests if "real" in each.headers["Authorization"]]
    tmux.start(attach)
    tmux.wait_for("ready")
    tmux.enter("typed")
    tmux.wait_until(lambda: tmux.text().count("typed") == 2)
    tmux.press("C-d")
    bo.run("pull", ref, cwd=clone)
    assert (clone / "draft").read_text() == "draft\nmore\n"
    write_files(clone, {"notes": "all mine\n"})
    bo.run(*send, "all mine", "notes", cwd=clone)
    assert registry.adapter("pi").export(Place(bo.home, clone / "app"), TALK)
    bo.run("hibernate", ref, "--yes")
    assert "main (asleep)" in bo.run("remote-sessions").stdout

    events = json.loads(admin("audit", "--workspace", ref, "--json"))
    told = [(each["user"], each["action"]) for each in events if "bo" in each["details"].values()]
    actions = ["share.set", "share.revoke", "share.set", "workspace.transfer"]
    assert told == [("ada", action) for action in actions]
    visits = [each for each in events if each["action"] == "share.connect"]
    seen = {(each["user"], each["details"]["role"], each["details"]["to"]) for each in visits}
    assert {("bo", "watcher", "v1/terminal/main"), ("bo", "guest", "ssh")} <= seen
    # An owner's connections are not logged: neither Ada's, nor Bo's after the transfer.
    assert {user for user, _, _ in seen} == {"bo"}
    assert {role for _, role, _ in seen} == {"watcher", "guest"}
