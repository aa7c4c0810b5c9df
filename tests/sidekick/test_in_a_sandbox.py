"""A workspace's own copy of the sidekick has the libraries that it imports only on first use."""

import json

import dns.message

from tests.sidekick.capture.test_records import SERVICE, ZONE, Zone
from tests.support.http2_mock import Http2Mock
from tests.support.mocks import UdpMock
from tests.support.repositories import make_repository

VALUE = "real-0123456789abcdef"


def test_a_sandbox_speaks_http2_with_a_secret_and_finds_a_service(laptop, network, tmp_path):
    name = "h2.sidekick.test"
    template = json.dumps({"egressPolicy": {"allowed": [f"{name}:443", "db.test:27017"]}})
    project = make_repository(laptop.home / "modern", {"kimchi_workspace.yaml": template})
    workspace = laptop.teleport(project)["workspace"]
    laptop.run("secret", "set", "TOKEN", "--host", name, "--workspace", workspace, input=VALUE)
    with Http2Mock(network, name, tmp_path, trusted=True) as site:
        shown = laptop.sh(workspace, f'curl -sS --http2 -H "Authorization: $TOKEN" {site.url}')
    version, echo, sent = shown.split()
    assert (version, bytes.fromhex(sent).decode()) == ("2.0", VALUE)
    assert echo.startswith("onggi_placeholder_")

    query = dns.message.make_query(SERVICE, "SRV").to_wire().hex()
    script = f"""python3 -c "if 1:
        import socket
        sock = socket.socket(type=socket.SOCK_DGRAM)
        sock.sendto(bytes.fromhex('{query}'), ('198.18.0.1', 53))
        print(sock.recv(512).hex())"
    """
    with UdpMock(network, port=53, address="127.0.0.53", reply=Zone().reply):
        reply = dns.message.from_wire(bytes.fromhex(laptop.sh(workspace, script)))
    assert [str(each) for each in reply.answer[0]] == ZONE[SERVICE, "SRV"]
