import json

import pytest

from onggi_controller.errors import SetupError
from onggi_controller.runtimes import images
from onggi_controller.sandbox.systems import arrived_folders
from onggi_controller.settings import read_settings


@pytest.fixture
def settings(monkeypatch):
    def read(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"ONGGI_{name}", value)
        return read_settings()

    return read


@pytest.mark.parametrize(
    ("listed", "image", "allowed"),
    [
        ("", "python:3.12", True),
        ("", "team/dev", True),
        ("", "a.test/dev", False),
        ("", "localhost/dev", False),
        ("none", "python", False),
        ("*", "a.test/dev", True),
        ("a.test", "python", False),
        ("a.test", "a.test/team/dev:3", True),
        ("a.test", "a.test:5000/dev", False),
        ("a.test", "a.test.evil.test/dev", False),
        ("b.test a.test/team", "a.test/team:3", True),
        ("a.test/team", "a.test/teams/dev", False),
    ],
)
def test_an_image_must_be_from_a_listed_registry(settings, listed, image, allowed):
    refusal = images.refusal(
        {"image": image}, settings(IMAGE_REGISTRIES=listed, RUNTIME="kubernetes")
    )
    assert refusal is None if allowed else "ONGGI_IMAGE_REGISTRIES" in refusal


def test_the_default_image_is_for_those_that_ask_and_for_every_pod(settings):
    specs = ({}, {"packages": []}, {"image": "own"})
    local = settings(DEFAULT_IMAGE="a.test/dev")
    assert [images.image_for(each, local) for each in specs] == [None, "a.test/dev", "own"]
    pods = settings(RUNTIME="kubernetes")
    assert [images.image_for(each, pods) for each in specs] == ["a.test/dev", "a.test/dev", "own"]
    pods = settings(DEFAULT_IMAGE="")
    assert [images.image_for(each, pods) for each in specs] == [None, None, "own"]


def test_a_login_goes_only_to_the_names_that_it_is_for(settings):
    logins = settings(IMAGE_LOGINS=json.dumps({"a.test": "a:1", "a.test/team": "b:2"}))
    names = ("a.test/dev", "a.test/team/dev", "a.test.evil.test/dev", "dev")
    assert [images.login_for(each, logins) for each in names] == ["a:1", "b:2", "", ""]


@pytest.mark.parametrize(
    "bad", [{"DEFAULT_IMAGE": "rootfs.tar.gz"}, {"IMAGE_REGISTRIES": "https://a.test"}]
)
def test_a_setting_that_could_be_misread_is_refused(settings, bad):
    with pytest.raises(SetupError, match=next(iter(bad))):
        settings(**bad)


def test_a_worker_cannot_choose_where_a_pod_mounts():
    names = ["team", "..", "a/b", "proc", ".onggi", "a b", "é", "x\n", "lib"]
    assert arrived_folders({"systemFolders": names}) == ["team"]
    assert arrived_folders({"systemFolders": "usr"}) is None
