"""A blocked connection costs its owner one keystroke, or one command."""

import contextlib
import json
import subprocess

import pytest

from tests.support.asking import ADD, ALLOW, REFUSE, answer
from tests.support.mocks import HttpMock, TcpMock
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux

TEMPLATE = """\
egressPolicy:
  allowed:
    - listed.ask.test  # ours
  denied:
    - "*.denied.ask.test"
"""


@pytest.fixture(scope="module")
def project(laptop):
    return make_repository(laptop.home / "asking", {"kimchi_workspace.yaml": TEMPLATE})


@pytest.fixture(scope="module")
def workspace(laptop, project):
    return laptop.teleport(project)["workspace"]


def test_a_keystroke_lets_the_waiting_program_continue(laptop, network, project, workspace):
    with contextlib.ExitStack() as stack:
        once, kept, refused = (
            stack.enter_context(HttpMock(network, f"{name}.ask.test"))
            for name in ("once", "kept", "refused")
        )
        tmux = stack.enter_context(contextlib.closing(Tmux(laptop.env, 120, 40)))
        tmux.start(laptop.command([laptop.program, "attach", workspace, "--read-only"]))
        tmux.wait_for("read-only")
        assert "onggi egress allow" in laptop.sh(workspace, f"curl -sS -m 30 {once.url}")
        tmux.press("C-d")
        tmux.wait_for("status=0")

        tmux.start(laptop.command([laptop.program, "attach", workspace]))
        tmux.wait_for("Ctrl+D leaves")
        # Until the overlay's socket is open, a connection is refused at once.
        tmux.enter(f"until curl -fs {once.url}; do sleep .2; done; curl {kept.url} {refused.url}")
        tmux.wait_for("Allow once.ask.test:80?")
        assert once.connections == 0
        answer(tmux, "once.ask.test:80", ALLOW)
        answer(tmux, "kept.ask.test:80", ADD)
        answer(tmux, "refused.ask.test:80", REFUSE)
        tmux.wait_for(
            "hello from once.ask.test\nhello from kept.ask.test\n"
            "Onggi refused refused.ask.test:80 (declined)"
        )
        assert "(declined)" in laptop.sh(workspace, f"curl -sS -m 30 {refused.url}")
        assert refused.connections == 0

        with network.resolver() as resolver:
            tmux.enter("clear; curl http://unheard.ask.test")
            tmux.wait_for("Allow unheard.ask.test:80?")
            assert not resolver.was_asked("unheard")
            laptop.run("egress", "allow", workspace, "*.ask.test:80")
            tmux.wait_for("(unresolved)")
            assert resolver.was_asked("unheard")
    laptop.run("egress", "revoke", workspace, "*.ask.test:80")
    added = TEMPLATE.replace("  denied", "    - kept.ask.test:80\n  denied")
    assert (project / "kimchi_workspace.yaml").read_text() == added
    rules = [tuple(rule.values()) for rule in laptop.json("egress", cwd=project)["rules"]]
    assert rules[:4] == [
        ("*.denied.ask.test", "deny", "template"),
        ("listed.ask.test", "allow", "template"),
        ("once.ask.test:80", "allow", "grant"),
        ("kept.ask.test:80", "allow", "grant"),
    ]
    assert {rule[1:] for rule in rules[4:]} == {("internal", "operator")}


def test_a_grant_is_in_force_at_once_and_taking_it_back_cuts_its_connections(
    laptop, network, workspace
):
    talk = "exec 3<>/dev/tcp/db.ask.test/5432; cat <&3"
    with (
        TcpMock(network, "db.ask.test", 5432, greeting=b"ready\n"),
        laptop.start("egress", "log", workspace, "--follow", "--json") as following,
    ):
        laptop.run("egress", "allow", workspace, "db.ask.test")
        with laptop.start(
            "exec", workspace, "--", "bash", "-c", talk, stderr=subprocess.STDOUT
        ) as cat:
            assert cat.stdout.readline() == "ready\n"
            laptop.run("egress", "revoke", workspace, "db.ask.test")
            assert "reset by peer" in cat.stdout.read()
        laptop.sh(workspace, talk, status=1)
        entries = map(json.loads, following.stdout)
        reasons = (each["reason"] for each in entries if each["host"] == "db.ask.test")
        assert [next(reasons), next(reasons)] == ["granted", "not-listed"]
        following.terminate()
    listed = laptop.run("remote-sessions")
    assert "db.ask.test:5432" in listed.stdout
    assert f"onggi egress allow {workspace[:8]} db.ask.test:5432" in listed.stderr
    laptop.run("egress", "allow", workspace, "db.ask.test:5432")
    assert "db.ask.test" not in laptop.run("remote-sessions").stdout


def test_a_useless_grant_says_why(laptop, network, workspace):
    denied = laptop.run("egress", "allow", workspace, "x.denied.ask.test", status=1)
    assert "denied by *.denied.ask.test in the template's egressPolicy" in denied.stderr
    network.add_host("inner.ask.test", "198.51.100.77")
    closed = laptop.run("egress", "allow", workspace, "inner.ask.test")
    assert "stays closed: its address is not public" in closed.stderr
    assert (
        "no scheme" in laptop.run("egress", "allow", workspace, "https://a.test", status=2).stderr
    )


def test_the_first_connection_of_a_teleported_command_is_asked_about(
    laptop, network, project, workspace
):
    with (
        HttpMock(network, "first.early.test") as site,
        contextlib.closing(Tmux(laptop.env, 120, 40)) as tmux,
    ):
        teleport = ["teleport", "--workspace", workspace, "--allow-dirty", "--no-git-token"]
        command = ["sh", "-c", f"curl -s {site.url}; sleep 60"]
        tmux.start(laptop.command([laptop.program, *teleport, "--", *command], project))
        answer(tmux, "first.early.test:80", ALLOW)
        tmux.wait_for("hello from first.early.test")
