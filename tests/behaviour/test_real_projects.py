"""Published projects go from no template to passing tests, after one yes."""

import contextlib
import json
import re
import subprocess
import tarfile
from urllib.parse import urljoin, urlsplit

import pytest
from pip._internal.models.index import PyPI

from tests.support import pi
from tests.support.mirror import Mirror
from tests.support.read_through import SecureReadThrough, fetch
from tests.support.repositories import git, make_repository
from tests.support.tmux import Tmux

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.


def files_of(package):
    with tarfile.open(package) as archive:
        members = (each for each in archive if each.isreg())
        return {each.name.split("/", 1)[1]: archive.extractfile(each).read() for each in members}


def npm_package(name, directory):
    packed = subprocess.check_output(["npm", "pack", "--json", name], cwd=directory)
    return files_of(directory / json.loads(packed)[0]["filename"])


def source_distribution(name, version, directory):
    page = fetch(f"{PyPI.simple_url}/{name}/").body.decode()
    link = re.search(rf'href="([^"#]*/{name}-{version}\.tar\.gz)', page)[1]
    (directory / "source").write_bytes(fetch(urljoin(f"{PyPI.simple_url}/{name}/", link)).body)
    return files_of(directory / "source")


def after_one_yes(laptop, project, command):
    """Gives the output of the command that the project's own documents name."""
    with contextlib.closing(Tmux(laptop.env, 140, 40)) as tmux:
        tmux.start(laptop.command([laptop.program, "teleport", "--detach"], project))
        tmux.wait_for("Agree?")
        tmux.enter("y")
        tmux.wait_for("status=0")
    output = laptop.run("exec", project.name, "--", *command).stdout
    assert all(each["allowed"] for each in laptop.json("egress", "log", project.name))
    assert git(project, "status", "--porcelain") == ""
    laptop.run("delete", project.name, "--yes", "--purge")
    return output


def test_a_python_project(laptop, network, tmp_path):
    project = make_repository(
        laptop.home / "cachetools", source_distribution("cachetools", "5.5.2", tmp_path)
    )
    with contextlib.ExitStack() as mirrors:
        for host in (PyPI.netloc, PyPI.file_storage_domain):
            mirrors.enter_context(SecureReadThrough(network, host, tmp_path, trusted=True))
        output = after_one_yes(laptop, project, ["pytest", "-q"])
    assert re.search(r"\n\d\d+ passed", output)


def test_a_node_project(laptop, network, tmp_path):
    files = npm_package("json-stable-stringify@1.0.1", tmp_path)
    project = make_repository(laptop.home / "json-stable-stringify", files)
    registry = subprocess.check_output(
        laptop.command(["npm", "config", "get", "registry"]), env=laptop.env, text=True
    )
    with (
        Mirror(network) as mirror,
        SecureReadThrough(network, urlsplit(registry).hostname, tmp_path, trusted=True),
    ):
        node = pi.installed() / "bin/node"
        mirror.add_node(pi.NODE_VERSION, real=node, npm=npm_package("npm@11.6.2", tmp_path))
        output = after_one_yes(laptop, project, ["npm", "test"])
    assert re.search(r"# tests (\d\d)\n# pass +\1\n", output)
