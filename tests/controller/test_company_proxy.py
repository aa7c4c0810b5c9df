"""The proxy and the authorities that the controller takes from its environment."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

import certifi
import pytest

from onggi_controller.company_proxy import upstream_proxy
from onggi_controller.crypto.trust import company_certificates, upstream_certificates
from onggi_controller.errors import SetupError
from onggi_controller.settings import Settings


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def key_and_certificate():
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=company -keyout -"
    text = subprocess.run(request.split(), check=True, capture_output=True, text=True).stdout
    return text, text[text.index("-----BEGIN CERTIFICATE") :]


def test_our_settings_come_before_the_usual_variables(monkeypatch):
    assert upstream_proxy(Settings()) is None
    monkeypatch.setenv("HTTPS_PROXY", "usual.test:1")
    monkeypatch.setenv("no_proxy", "a.test")
    assert upstream_proxy(Settings()) == {"url": "http://usual.test:1", "noProxy": "a.test"}
    ours = Settings(proxy="http://me:hush@ours.test:2\n", no_proxy="b.test")
    assert upstream_proxy(ours) == {"url": "http://me:hush@ours.test:2", "noProxy": "b.test"}
    assert "hush" not in repr(ours)
    assert upstream_proxy(Settings(proxy="none")) is None


@pytest.mark.parametrize("url", ["socks5://p.test", "https://p.test", "localhost:1", "[::1]:1"])
def test_a_proxy_that_pods_cannot_use_is_refused(url):
    with pytest.raises(SetupError, match="ONGGI_PROXY=none"):
        upstream_proxy(Settings(proxy=url, runtime="kubernetes"))


def test_a_company_ca_adds_to_the_system_and_its_key_stays(key_and_certificate, tmp_path):
    both, certificate = key_and_certificate
    assert (upstream_certificates(Settings()), company_certificates(Settings())) == (None, "")
    (path := tmp_path / "ca.pem").write_text(f"Größe\n{both}", "utf-8-sig", newline="\r\n")
    assert company_certificates(Settings(company_ca=path)) == certificate
    trusted = upstream_certificates(Settings(company_ca=path))
    assert certificate in trusted
    assert "KEY-" not in trusted
    assert len(ssl.create_default_context(cadata=trusted).get_ca_certs()) > 50


def test_a_company_ca_is_found_in_ssl_cert_file(key_and_certificate, tmp_path, monkeypatch):
    _, certificate = key_and_certificate
    # A copy, since a managed machine may add its own authority to certifi's file at any moment.
    public = Path(shutil.copy(certifi.where(), tmp_path))
    monkeypatch.setattr(certifi, "where", lambda: str(public))
    (path := tmp_path / "all.pem").write_text(public.read_text() + certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    assert company_certificates(Settings()) == certificate
    assert certificate in upstream_certificates(Settings())


def test_a_file_without_certificates_is_named(tmp_path):
    (path := tmp_path / "ca.der").write_bytes(b"\x30\x82")
    with pytest.raises(SetupError, match=r"ONGGI_COMPANY_CA: .*ca\.der is not"):
        upstream_certificates(Settings(company_ca=path))
