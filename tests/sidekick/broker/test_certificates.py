import os

from onggi_controller.crypto.workspace_ca import make_authority
from onggi_sidekick.broker import certificates


def test_a_host_gets_its_certificate_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    authority = "\n".join(make_authority(bytes(32), "test"))
    shown = certificates.server_context(authority, "api.test")
    assert certificates.server_context(authority, "api.test") is shown
