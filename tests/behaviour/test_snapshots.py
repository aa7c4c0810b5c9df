"""A workspace's whole way: snapshot, fork, archive and back, with its files, tabs and secrets."""

import json

import pytest

from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

HOST = "api.snapshots.test"
WRITE = """
printf '#!/bin/sh\\n' > tool; chmod 750 tool; ln -s /nowhere link; echo odd > $'a\\nb \\xff'
mkdir -p ~/.pi; echo said > ~/.pi/conversation.jsonl
"""
LOOK = "pwd; echo $COLOUR; stat -c %a tool; readlink link; cat a?b* ~/.pi/conversation.jsonl notes"


def test_a_workspace_is_forked_archived_and_outlived_by_its_snapshot(laptop, network, tmp_path):
    def statuses():
        return {each["name"]: each["status"] for each in laptop.workspaces().values()}

    template = json.dumps({"env": {"COLOUR": "green"}})
    root = make_repository(laptop.home / "source", {"kimchi_workspace.yaml": template, "notes": ""})
    tab = "echo on-the-screen; touch ~/shown; exec bash"
    source = laptop.teleport(root, "--", "bash", "-c", tab)["workspace"]
    laptop.run("secret", "set", "TOKEN", "--host", HOST, "--workspace", source, input="real-value")
    laptop.run("egress", "allow", source, HOST)
    laptop.sh(source, f"until [ -e ~/shown ]; do sleep 0.1; done; {WRITE}")
    before = laptop.sh(source, LOOK)
    assert before.split()[1:] == ["green", "750", "/nowhere", "odd", "said"]

    snapshot = laptop.json("snapshot", source, "--name", "early")["snapshot"]
    laptop.sh(source, "echo later > notes")
    assert laptop.json("hibernate", source, "--archive", "--yes")["status"] == "archived"
    assert [each["id"] for each in laptop.json("snapshots")] == [snapshot]

    fork = laptop.json("fork", "early", "--name", "copy")["workspace"]
    assert statuses() == {"source": "archived", "copy": "ready"}
    with HttpsMock(network, HOST, tmp_path, trusted=True) as api:
        call = f'curl -so /dev/null -H "Authorization: Bearer $TOKEN" https://{HOST}/'
        assert laptop.sh(fork, f"{LOOK}; echo forked > notes; {call}") == before
        assert [each.headers["Authorization"] for each in api.requests] == ["Bearer real-value"]
    laptop.sh(fork, "grep -rqa on-the-screen ~ && ! grep -rqa real-value ~")

    assert laptop.sh(source, LOOK) == f"{before}later\n"
    tabs = {
        each["name"]: [(tab["name"], tab["alive"]) for tab in each["sessions"]]
        for each in laptop.workspaces().values()
    }
    assert tabs["copy"] == tabs["source"] == [(tabs["source"][0][0], True)]

    laptop.run("delete", source, "--yes")
    eventually(lambda: statuses() == {"copy": "ready"})
    assert [each["name"] for each in laptop.json("snapshots")] == ["early"]
    laptop.run("snapshots", "delete", "early", "--yes")
    assert (laptop.json("snapshots"), laptop.sh(fork, "cat notes")) == ([], "forked\n")
