"""What `init` makes of a project's files and its user's settings."""

import os
import subprocess
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pip._internal.models.index import PyPI
from typer.testing import CliRunner

from onggi.commands.app import app
from onggi.errors import UsageError
from onggi.templates.addresses import address_of
from onggi.templates.policy import DENY_ALL
from onggi_schema.egress_rules import parse_rule
from tests.cli.templates.detect.drafts import allowed, drafted
from tests.support.repositories import git, write_files


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "package-lock.json",
            '{"resolved": "https://h.test/a.tgz", "funding": {"url": "https://no.test"}}',
        ),
        ("web/yarn.lock", 'a@1:\r\n  resolved "https://h.test/a.tgz#ab"\r\n'),
        ("pnpm-lock.yaml", "resolution: {tarball: https://h.test/a.tgz}"),
        ("pdm.lock", '[[package.files]]\nurl = "https://h.test/simple"'),
        (
            "Cargo.lock",
            'source = "sparse+https://h.test/"\nsource = "registry+https://no.test/index"',
        ),
        (".gitmodules", '[submodule "a"]\n\turl = git@h.test:a/b.git\n\turl = ../c'),
        ("requirements.txt", "\ufeff-i https://h.test/simple\r\na  # see https://no.test\r\n"),
        ("requirements/dev.txt", "--index-url \\\n https://H.test/simple"),
        ("pyproject.toml", '[[tool.uv.index]]\nurl = "https://h.test/s"\ndefault = true'),
        ("pyproject.toml", '[[tool.poetry.source]]\nname = "a"\nurl = "https://h.test/s"'),
    ],
)
def test_each_file_gives_its_host_and_is_named_beside_it(project, name, text):
    result = drafted(project, {name: text})
    assert allowed(result) == ["h.test:443"]
    assert f"- h.test:443  # {name}\n" in result.text


def test_defaults_come_from_the_users_own_tools(project):
    npm = subprocess.check_output(["npm", "config", "get", "registry"], cwd="/", text=True)
    hosts = [urlsplit(npm).hostname, PyPI.netloc, PyPI.file_storage_domain]
    result = drafted(project, {"package.json": "{}", "setup.py": ""})
    assert allowed(result) == sorted({f"{host}:443" for host in hosts})


def test_the_users_settings_follow_as_variables_without_their_credentials(project, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://extra.test/s3cretS3cretS3cr/simple")
    monkeypatch.setenv("GOPROXY", "https://me:s3cret@go.test|direct")
    settings = {
        ".config/pip/pip.conf": "[global]\nindex_url = http://me:s3cret@pip.test:81/simple\n"
        "trusted-host = pip.test other.test",
        ".config/uv/uv.toml": 'index-url = "https://uv.test/simple?key=s3cret"',
        ".npmrc": "//npm.test/:_authToken=s3cret\nregistry = https://npm.test/\n",
        ".cargo/config.toml": '[registries.a]\nindex = "sparse+https://cargo.test/"\ntoken="s3cret"',
    }
    write_files(project.parent, settings)
    assert drafted(project, {}).spec == {}
    git(project, "remote", "add", "origin", "https://me:s3cret@git.test/a.git")
    git(project, "remote", "add", "odd", "https://s3cret/x@git.test/a.git")
    marks = dict.fromkeys(("setup.py", "package.json", "Cargo.toml", "go.mod"), "")
    result = drafted(project, marks)
    assert "s3cret" not in result.text.lower()
    names = ("cargo", "extra", "git", "go", "npm", "uv")
    assert {*(f"{name}.test:443" for name in names), "pip.test:81"} <= set(allowed(result))
    assert result.spec["env"] == {
        "PIP_INDEX_URL": "http://pip.test:81/simple",
        "PIP_TRUSTED_HOST": "pip.test",
        "UV_DEFAULT_INDEX": "https://uv.test/simple",
        "NPM_CONFIG_REGISTRY": "https://npm.test/",
        "GOPROXY": "https://go.test,direct",
    }


def test_the_projects_registry_is_not_overridden_by_the_users(project):
    write_files(project.parent, {".npmrc": "registry=https://user.test/"})
    result = drafted(project, {"package.json": "{}", ".npmrc": "registry=https://own.test/"})
    assert allowed(result) == ["own.test:443"]
    assert "env" not in result.spec


def test_pinned_tools_become_dependencies(project):
    files = {
        "mise.toml": '[tools]\njq = { version = "1.7" }\npython = ["3.12", "3.11"]',
        ".tool-versions": "nodejs 22.1.0 20 # new\npython 3.9\nruby system\nzig ref:main\n",
        "rust-toolchain.toml": '[toolchain]\nchannel = "stable"',
        ".ruby-version": "ruby-3.3.0\r\n",
    }
    result = drafted(project, files)
    tools = ["jq@1.7", "python@3.12", "node@22.1.0", "rust@latest", "ruby@3.3.0"]
    assert result.spec == {"dependencies": tools}
    assert ".tool-versions has a version that is not a number" in result.text


def test_a_draft_keeps_all_of_the_default_policy(project):
    lock = {"uv.lock": "".join(f'url = "https://{n}.test/"\n' for n in ("a.corp", "bad", "new"))}
    lock["uv.toml"] = 'index-url = "https://a.corp.test"'
    default = DENY_ALL | {"allowed": ["*.corp.test"], "denied": ["bad.test"]}
    result = drafted(project, lock, default)
    assert result.spec["egressPolicy"] == default | {"allowed": ["*.corp.test", "new.test:443"]}
    assert "replaces the server's default" in result.text
    assert drafted(project, {}, {"denyByDefault": False}).spec == {}


def test_a_strangers_files_cannot_leak_hang_or_add_settings(project):
    write_files(project.parent, {"private": 'resolved "https://private.test/"'})
    (project / "yarn.lock").symlink_to("../private")
    os.mkfifo(project / "poetry.lock")
    with (project / "package-lock.json").open("w") as huge:
        huge.truncate(2**30)
    files = {
        "x\nsetup: [run]\n#/yarn.lock": "".join(
            f'resolved "http://h{n}.test"\n' for n in range(150)
        ),
        "mise.toml": "a = " + "[" * 100_000,
        ".mise.toml": "a." * 100_000,
        ".nvmrc": "22".encode("utf-16"),
    }
    result = drafted(project, files)
    assert list(result.spec) == ["egressPolicy"]
    assert allowed(result) == sorted(f"h{n}.test:80" for n in range(100))
    for cause in (
        "behind a link",
        "not a regular",
        "too large",
        "not valid TOML",
        "not UTF-8",
        "150 hosts",
    ):
        assert cause in result.text


def test_no_program_of_the_repositorys_is_run(project, monkeypatch):
    write_files(project, {"bin/npm": f"#!/bin/sh\n: >{project}/ran", "package.json": "{}"})
    (project / "bin/npm").chmod(0o755)
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", f"bin:{project}/bin:{os.environ['PATH']}")
    assert allowed(drafted(project, {"pip.py": "open('ran', 'w')", "setup.py": ""}))
    assert not (project / "ran").exists()


def test_init_writes_at_the_root_and_never_overwrites(project, monkeypatch):
    write_files(project, {".nvmrc": "v22\n", "sub/file": ""})
    monkeypatch.chdir(project / "sub")
    assert CliRunner().invoke(app, ["init"]).exit_code == 0
    text = (project / "kimchi_workspace.yaml").read_text()
    assert "- node@22  # .nvmrc" in text
    write_files(project, {".nvmrc": "v20\n"})
    assert isinstance(CliRunner().invoke(app, ["init"]).exception, UsageError)
    assert (project / "kimchi_workspace.yaml").read_text() == text


@given(st.text("ab1.:@/?#*[]% \n", max_size=16))
def test_any_url_gives_one_plain_host_or_none(rest):
    if address := address_of(f"https://{rest}"):
        rule = parse_rule(address.entry)
        assert rule.port
        assert not rule.wildcard
        assert set("@?#").isdisjoint(address.url or "")
