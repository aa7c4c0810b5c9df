import pytest

from onggi.connection.embedded import daemon_environment


@pytest.mark.parametrize(("storage", "passed"), [("s3://bucket", True), ("/a/folder", False)])
def test_the_controller_gets_aws_settings_only_for_s3(monkeypatch, storage, passed):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("ONGGI_SNAPSHOT_STORAGE", storage)
    assert ("AWS_ACCESS_KEY_ID" in daemon_environment()) == passed


@pytest.mark.parametrize(
    "name", ["NPM_CONFIG_REGISTRY", "npm_config_cafile", "NODE_EXTRA_CA_CERTS"]
)
def test_the_controller_gets_the_npm_settings_with_which_it_downloads_mise(monkeypatch, name):
    monkeypatch.setenv(name, "made-up")
    assert daemon_environment()[name] == "made-up"
