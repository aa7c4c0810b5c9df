"""Archives in a real S3 server, which goes away and comes back."""

import contextlib

import pytest

from tests.support.repositories import make_repository
from tests.support.s3 import KEY_ID, S3, SECRET
from tests.support.waiting import eventually

pytestmark = [pytest.mark.sandbox, pytest.mark.timeout(600)]


def test_an_archive_in_s3_outlasts_an_outage_that_no_running_workspace_notices(network, new_laptop):
    def stored():
        with network.entered():
            return s3.client().list_objects_v2(Bucket=bucket)["KeyCount"]

    with contextlib.closing(S3(network)) as s3:
        with network.entered():
            bucket = s3.bucket()
        laptop = new_laptop(ONGGI_SNAPSHOT_STORAGE=f"s3://{bucket}/kept", **s3.variables)
        # With a key and an endpoint here, boto3 looks nowhere else, whichever variables it gets.
        (laptop.home / ".aws").mkdir()
        (laptop.home / ".aws/config").write_text(
            f"[default]\nregion = us-east-1\nendpoint_url = {s3.variables['AWS_ENDPOINT_URL']}\n"
            f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
        )
        source = laptop.teleport(make_repository(laptop.home / "app", {"a": "1"}), "--", "bash")
        source = source["workspace"]
        checksum = laptop.sh(source, "head -c 10M /dev/urandom > big; sha256sum big")
        fork = laptop.json("fork", source)["workspace"]
        assert SECRET not in laptop.sh(fork, "cat /proc/[0-9]*/environ 2>/dev/null; env")
        laptop.run("hibernate", source, "--archive", "--yes")
        assert len(list(laptop.state.glob("workspaces/*/home"))) == 1
        eventually(lambda: stored() == 1)

        s3.stop()
        laptop.run("wake", source, "--detach")
        assert "cannot use the S3 bucket" in laptop.run("snapshot", fork, status=1).stderr
        eventually(lambda: laptop.workspaces()[source]["status"] == "failed")
        assert (laptop.workspaces()[fork]["status"], laptop.json("snapshots")) == ("ready", [])

        s3.start()
        with network.entered():
            s3.bucket()
        assert laptop.sh(source, "sha256sum big") == laptop.sh(fork, "sha256sum big") == checksum
        eventually(lambda: stored() == 0)
