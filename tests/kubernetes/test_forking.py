"""A fork from a laptop's own controller to a cluster."""

import contextlib

import pytest

from tests.support.laptop import Laptop
from tests.support.repositories import make_repository

pytestmark = [pytest.mark.kubernetes, pytest.mark.sandbox, pytest.mark.timeout(600)]


def test_a_local_workspace_is_forked_to_a_cluster_without_its_secrets(cluster, release, tmp_path):
    there = release.laptop(tmp_path / "there")
    here = Laptop(tmp_path / "here", cluster.network, {"SSL_CERT_FILE": str(release.ca)})
    with contextlib.closing(here), contextlib.closing(there):
        here.run("login", release.url, input=there.env["ONGGI_API_KEY"])
        here.run("login", "embedded")
        source = here.teleport(make_repository(here.home / "app", {"a": "1"}), "--", "bash")
        secret = ("TOKEN", "--host", "api.test", "--workspace", source["workspace"])
        here.run("secret", "set", *secret, input="real-value")
        here.sh(source["workspace"], "echo 2 > b; chmod 600 b")

        fork = here.json("fork", source["workspace"], "--to", release.url)["workspace"]

        look = "pwd; git status --short; stat -c %a b; echo ${TOKEN:-none}; echo more >> b"
        assert there.sh(fork, look).splitlines() == [source["cwd"], "?? b", "600", "none"]
        tabs = there.workspaces()[fork]["sessions"]
        assert [(tab["name"], tab["alive"]) for tab in tabs] == [(source["session"], True)]
        assert here.sh(source["workspace"], "cat b") == "2\n"
        assert here.json("snapshots") == there.json("snapshots") == []
