"""Images that cannot be used, the disk that systems share, and a server that is not root."""

import contextlib
import json
import os
import subprocess

import pytest

from tests.local.machine import ORDINARY_UID, Machine, as_ordinary_user
from tests.support import debian
from tests.support.laptop import embedded_laptop
from tests.support.mocks import HttpsMock
from tests.support.registry import HOST, Registry, layer
from tests.support.repositories import make_repository

pytestmark = pytest.mark.debian

NOT_OPENED = "198.51.100.9"


@pytest.fixture(scope="module")
def laptop(network, tmp_path_factory):
    debian.archive()
    laptop = embedded_laptop(tmp_path_factory.mktemp("laptop"), network)
    laptop.env |= {
        "ONGGI_IMAGE_REGISTRIES": f"local.{HOST}/team,closed.{HOST},unknown.{HOST},login.{HOST}",
        "ONGGI_IMAGE_LOGINS": json.dumps({f"login.{HOST}": "robot:hunter2"}),
        "ONGGI_IMAGE_MAX_SIZE": "300Mi",
    }
    with contextlib.closing(laptop):
        yield laptop


@pytest.fixture(scope="module")
def registry(network, tmp_path_factory):
    directory = tmp_path_factory.mktemp("registry")
    with contextlib.closing(Registry(network, directory, f"local.{HOST}")) as registry:
        yield registry


def teleport(laptop, name, template, status=0):
    root = make_repository(laptop.home / name, {"kimchi_workspace.yaml": json.dumps(template)})
    return laptop.run("teleport", "--detach", cwd=root, status=status).stderr


def test_each_image_that_cannot_be_used_gets_its_reason(laptop, registry):
    small = [layer({"file": b""})]
    registry.push("elsewhere/dev", small)
    reasons = {
        f"{registry.name}/team/absent:1": "its registry has no such image or tag",
        f"unknown.{HOST}/dev": f"the address of unknown.{HOST} cannot be found",
        registry.push("team/foreign", small, architectures=["s390x"]): "built for linux/s390x",
        registry.push("team/bomb", [layer({"zeros": bytes(301 * 2**20)})]): "larger than 300 MiB",
    }
    for number, (image, reason) in enumerate(reasons.items()):
        assert reason in teleport(laptop, f"bad-{number}", {"image": image}, status=1)
    unlisted = {"image": f"{registry.name}/elsewhere/dev"}
    assert "ONGGI_IMAGE_REGISTRIES" in teleport(laptop, "unlisted", unlisted, status=2)
    assert "GET /v2/elsewhere/dev/manifests" not in registry.log.read_text()
    assert laptop.workspaces() == {}


def test_a_registry_cannot_lead_to_an_address_that_is_not_opened(laptop, network, tmp_path):
    with (
        network.owning(NOT_OPENED),
        HttpsMock(network, "inner.test", tmp_path, trusted=True, address=NOT_OPENED) as inner,
        HttpsMock(network, f"closed.{HOST}", tmp_path, trusted=True) as outer,
    ):
        outer.routes["/v2/dev/manifests/latest"] = (307, {"Location": f"{inner.url}/x"}, b"")
        said = teleport(laptop, "closed", {"image": f"{outer.name}/dev"}, status=1)
    assert "the address of inner.test is not public" in said
    assert inner.connections == 0


def test_a_login_goes_to_its_registry_and_a_listed_size_is_refused_unfetched(
    laptop, network, tmp_path
):
    layers = [{"digest": "sha256:" + "0" * 64, "size": 2**30}]
    routes = {
        "/v2/": (401, {"WWW-Authenticate": 'Basic realm="test"'}, b""),
        "/v2/dev/manifests/latest": (200, {}, json.dumps({"layers": layers}).encode()),
    }
    with HttpsMock(network, f"login.{HOST}", tmp_path, trusted=True, routes=routes) as host:
        said = teleport(laptop, "login", {"image": f"{host.name}/dev"}, status=1)
    assert "larger than 300 MiB" in said
    assert host.paths == list(routes)
    assert host.requests[-1].headers["Authorization"] == "Basic cm9ib3Q6aHVudGVyMg=="


def test_without_a_system_sudo_says_what_to_add(laptop):
    teleport(laptop, "plain", {})
    said = laptop.run("exec", "plain", "--", "sudo", "apt-get", "install", "x", status=1).stderr
    assert "packages: []" in said


def test_systems_share_their_images_disk_and_not_their_changes(laptop):
    for name in ("one", "two"):
        teleport(laptop, name, {"packages": []})
    laptop.sh("one", "echo mine | sudo tee -a /etc/issue; sudo rm -r /usr/share/doc")
    assert (
        laptop.sh("two", "grep -c mine /etc/issue; ls -d /usr/share/doc") == "0\n/usr/share/doc\n"
    )
    (image,) = laptop.state.glob("images/*")
    assert "mine" not in (image / "etc/issue").read_text()
    sizes = subprocess.check_output(["du", "-sm", *laptop.state.glob("workspaces/*/system")])
    assert [line.split()[0] for line in sizes.splitlines()] == [b"1", b"1"]


def test_no_link_in_a_system_leads_a_mount_out_of_it(laptop, tmp_path):
    teleport(laptop, "linked", {"packages": []})
    laptop.sh("linked", "sudo touch /linked")
    laptop.run("hibernate", "linked")
    (changes,) = (each.parent for each in laptop.state.glob("workspaces/*/system/changes/linked"))
    for name in ("etc", "opt"):  # A sandbox could plant these by moving the folders away.
        subprocess.run(["rm", "-rf", changes / name], check=True)
        (changes / name).symlink_to(tmp_path)
    assert laptop.sh("linked", "ls /etc /opt").split() == [
        *("/etc:", "hostname", "hosts", "resolv.conf"),
        *("/opt:", "onggi"),
    ]
    assert list(tmp_path.iterdir()) == []


def test_a_server_that_is_not_root_has_sudo_too(network, tmp_path):
    machine = Machine(tmp_path, network)
    for folder in tmp_path.iterdir():
        os.chown(folder, ORDINARY_UID, ORDINARY_UID)
    prefix = as_ordinary_user(tmp_path)
    machine.start_from_killed_controller("own", prefix)
    machine.unpack_image("own", debian.archive())
    machine.run(machine.runtime.stop("own"))
    machine.run(machine.runtime.adopt_system("own", [], "debian"))
    made = [tmp_path / "images", machine.folder("own") / "system"]
    for folder in made:
        os.chown(folder, ORDINARY_UID, ORDINARY_UID)
    machine.start_from_killed_controller("own", prefix)
    script = """
        mkdir -p p/DEBIAN p/usr/bin; printf '#!/bin/sh\\necho installed\\n' >p/usr/bin/p
        printf 'Package: p\\nVersion: 1\\nArchitecture: all\\n' >p/DEBIAN/control
        printf '#!/bin/sh -e\\nuseradd -r p; chown p /usr/bin/p\\n' >p/DEBIAN/postinst
        chmod 755 p/usr/bin/p p/DEBIAN/postinst; dpkg-deb -b p p.deb >/dev/null 2>&1
        sudo dpkg -i p.deb >/dev/null 2>&1 && p; stat -f -c %T /
    """
    assert machine.sh("own", script) == "installed\noverlayfs\n"
    machine.close()


def test_the_home_stays_in_reach_without_the_image_and_no_snapshot_drops_the_system(laptop):
    teleport(laptop, "orphan", {"packages": []})
    laptop.sh("orphan", "echo kept >work; sudo touch /changed")
    laptop.run("hibernate", "orphan")
    (image,) = laptop.state.glob("images/*")
    away = image.rename(laptop.home / "away")
    assert laptop.sh("orphan", "cat work") == "kept\n"
    assert "a snapshot would lack it" in laptop.run("snapshot", "orphan", status=1).stderr
    away.rename(image)
    laptop.run("hibernate", "orphan")
    assert laptop.sh("orphan", "ls /changed") == "/changed\n"
