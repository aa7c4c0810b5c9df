import contextlib
import ssl

import pytest

from onggi_controller.runtimes.kubernetes.certificates import Authority, server_name

SECRET = b"s" * 32


@pytest.fixture
def holding(tmp_path):
    """A TLS context with no more than what one sandbox's sidekick holds."""

    def make(protocol, sandbox_id, secret=SECRET):
        files = Authority(secret).sidekick_files(sandbox_id)
        (tmp_path / "pem").write_text(files["tls.key"] + files["tls.crt"])
        context = ssl.SSLContext(protocol)
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_cert_chain(tmp_path / "pem")
        context.load_verify_locations(cadata=files["ca.crt"])
        context.set_alpn_protocols(["sidekick", "worker", "ssh"])
        return context

    return make


def shake_hands(client, server, sandbox_id):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    dialling = client.wrap_bio(down, up, server_hostname=server_name(sandbox_id))
    answering = server.wrap_bio(up, down, server_side=True)
    for end in (dialling, answering, dialling):
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
    answering.do_handshake()
    return answering.selected_alpn_protocol()


def test_any_replica_reaches_the_service_that_it_names(holding):
    replica = Authority(SECRET).dialling_context("ssh")
    assert shake_hands(replica, holding(ssl.PROTOCOL_TLS_SERVER, "a"), "a") == "ssh"


def test_a_sandbox_cannot_pass_for_another(holding):
    controller = Authority(SECRET).dialling_context("worker")
    with pytest.raises(ssl.SSLCertVerificationError, match="Hostname mismatch"):
        shake_hands(controller, holding(ssl.PROTOCOL_TLS_SERVER, "b"), "a")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(controller, holding(ssl.PROTOCOL_TLS_SERVER, "a", secret=b"t" * 32), "a")


def test_a_sandboxs_certificate_cannot_dial(holding):
    neighbour = holding(ssl.PROTOCOL_TLS_CLIENT, "b")
    with pytest.raises(ssl.SSLCertVerificationError, match="purpose"):
        shake_hands(neighbour, holding(ssl.PROTOCOL_TLS_SERVER, "a"), "a")


def test_no_two_sandboxes_share_a_key():
    first, second = map(Authority(SECRET).sidekick_files, "ab")
    assert first["tls.key"] != second["tls.key"]
    assert first["ca.crt"] == second["ca.crt"]
