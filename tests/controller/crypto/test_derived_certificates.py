"""Sandboxes outlive an upgrade, so a secret must go on giving the very same certificates."""

import hashlib

from onggi_controller.crypto.vault import Vault
from onggi_controller.runtimes.kubernetes.certificates import Authority

SECRET = b"s" * 32


def digest(files):
    return hashlib.sha256("".join(files[name] for name in sorted(files)).encode()).hexdigest()


def test_a_workspaces_authority_is_the_released_one():
    released = "6be89950780167232de43a6254d49f889b86c43b232696155efa97ae54c1fc1a"
    assert digest(Vault(SECRET).authority("a")) == released


def test_a_sidekicks_channel_files_are_the_released_ones():
    released = "cb3dacc4a97c0b79a2549be8bf844a3cafca485b53b708b2a5cea5514ee3d0a8"
    assert digest(Authority(SECRET).sidekick_files("a")) == released
