"""The trash's claims, under the namespace's own quota."""

import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(600)]


def test_the_oldest_claim_gives_way_to_a_resource_quota(cluster, new_release, tmp_path):
    release = new_release().install()
    quota = ("create", "quota", "two", "--hard=persistentvolumeclaims=2,requests.storage=2Gi")
    cluster.kubectl("-n", release.sandbox_namespace, *quota)
    eventually(lambda: release.sandboxes("resourcequotas")[0]["status"].get("used"))
    laptop = release.laptop(tmp_path / "home")
    project = make_repository(laptop.home / "jar")
    old, new = (laptop.teleport(project)["workspace"] for _ in range(2))
    laptop.run("delete", old, new, "--yes")
    assert (release.sandboxes(), release.sandboxes("secrets", "--selector=onggi/sandbox")) == (
        [],
        [],
    )

    third = laptop.teleport(project)["workspace"]
    assert [each["id"] for each in laptop.json("trash")] == [new]
    labels = [each["metadata"]["labels"] for each in release.sandboxes("persistentvolumeclaims")]
    assert {each["onggi/workspace"] for each in labels} == {new, third}
