"""A setting that cannot work is named, with no traceback."""

import socket

import pytest

from onggi_controller import metrics
from onggi_controller.errors import SetupError
from onggi_controller.settings import read_settings


def test_a_tls_key_without_its_certificate_is_refused(tmp_path, monkeypatch):
    (key := tmp_path / "key.pem").touch()
    monkeypatch.setenv("ONGGI_TLS_KEY", str(key))
    with pytest.raises(SetupError, match="ONGGI_TLS_KEY needs ONGGI_TLS_CERT"):
        read_settings()


def test_a_metrics_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SetupError, match=f"port {port} .*in use.*ONGGI_METRICS_PORT"):
            metrics.publish("127.0.0.1", port, dict)
