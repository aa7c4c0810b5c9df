"""Stand-ins for outside hosts. Each listens in the test network and records what reached it.

    with HttpMock(network, "site.test") as site:
        laptop.sh(workspace, f"curl {site.url}/page")
        assert site.paths == ["/page"]

Each gets an address of its own in `network.MOCKS`, and its name goes in the network's hosts file.
A name can be used once in a test run.
"""

import contextlib
import http.server
import socket
import socketserver
import ssl
import subprocess
import threading
from dataclasses import dataclass

from tests.support import authority
from tests.support.repositories import GIT_ENVIRONMENT


class _Mock:
    server_class = socketserver.ThreadingTCPServer

    def __init__(self, network, name, port, address):
        self.name = name
        self.address = address or network.next_address()
        self.connections = 0
        mock = self

        class Server(self.server_class):
            address_family = socket.AF_INET6 if ":" in mock.address else socket.AF_INET
            allow_reuse_address = daemon_threads = True
            request_queue_size = socket.SOMAXCONN

            def process_request(self, request, peer):
                mock.connections += 1
                super().process_request(request, peer)

            def finish_request(self, request, peer):
                with contextlib.suppress(ConnectionError, ssl.SSLError):
                    mock.serve(request, peer)

        with network.entered():
            self._server = Server((self.address, port), None)
        self.port = self._server.server_address[1]
        if name:
            network.add_host(name, self.address)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class TcpMock(_Mock):
    """Sends `greeting`, then echoes until the client stops sending; or runs `script(socket)`."""

    def __init__(self, network, name=None, port=0, address=None, greeting=b"", script=None):
        self.received = bytearray()
        self._greeting = greeting
        self._script = script or self._echo
        super().__init__(network, name, port, address)

    def serve(self, connection, peer):
        self._script(connection)

    def _echo(self, connection):
        connection.sendall(self._greeting)
        while data := connection.recv(65536):
            self.received += data
            connection.sendall(data)


class UdpMock(_Mock):
    """Records datagrams, and sends back `reply(datagram)` if that is given."""

    server_class = socketserver.UDPServer

    def __init__(self, network, name=None, port=0, address=None, reply=None):
        self.datagrams = []
        self._reply = reply
        super().__init__(network, name, port, address)

    def serve(self, request, peer):
        datagram, sock = request
        self.datagrams.append(datagram)
        if self._reply:
            sock.sendto(self._reply(datagram), peer)


class ResolverMock(UdpMock):
    """The test network's own DNS server, which knows no name. One at a time."""

    def __init__(self, network):
        super().__init__(network, port=53, address="127.0.0.53", reply=self._no_such_name)

    @staticmethod
    def _no_such_name(query):
        return query[:2] + b"\x81\x83" + query[4:]

    def was_asked(self, label):
        return any(label.encode() in query for query in self.datagrams)


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _answer(self):
        request = Request(self.command, self.path, self.headers, self._body())
        self.server.requests.append(request)
        status, headers, body = self.server.respond(request)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = _answer  # noqa: N815

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *_):
        pass


class HttpMock(_Mock):
    """Answers `hello from NAME`, or what `routes` holds for the path: (status, headers, body)."""

    scheme, default_port = "http", 80

    def __init__(self, network, name=None, port=None, address=None, routes=None):
        self.requests = []
        self.routes = routes or {}
        super().__init__(network, name, self.default_port if port is None else port, address)

    @property
    def url(self):
        host = self.name or (f"[{self.address}]" if ":" in self.address else self.address)
        return f"{self.scheme}://{host}" + f":{self.port}" * (self.port != self.default_port)

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def serve(self, connection, peer):
        _Handler(connection, peer, self)

    def respond(self, request):
        return self.routes.get(request.path, (200, {}, f"hello from {self.name}\n".encode()))


def make_certificate(name, directory, trusted=False):
    """Gives the paths of a certificate and its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    files = ["-out", certificate, "-keyout", key]
    if trusted:
        issuer, issuer_key = authority.write(directory)
        files += ["-CA", issuer, "-CAkey", issuer_key]
        subject += ["-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run([*request.split(), *subject, *files], check=True, capture_output=True)
    return certificate, key


class HttpsMock(HttpMock):
    """Its certificate, the PEM file `certificate` in `directory`, is self-signed.

    With `trusted`, it is signed by the CA that the shared servers and their sandboxes trust.
    """

    scheme, default_port = "https", 443

    def __init__(self, network, name, directory, trusted=False, **options):
        self.certificate, key = make_certificate(name, directory, trusted)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate, key)
        super().__init__(network, name, **options)

    def serve(self, connection, peer):
        with self._tls.wrap_socket(connection, server_side=True) as secured:
            super().serve(secured, peer)


class GitMock(HttpMock):
    """Serves each repository under `root` at `url`/NAME by git's smart HTTP, pushes included."""

    def __init__(self, network, name, root, **options):
        self.root = root
        super().__init__(network, name, **options)

    def respond(self, request):
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
            "HTTP_GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
        }
        output = subprocess.run(
            ["git", "-c", "safe.directory=*", "http-backend"],
            env=GIT_ENVIRONMENT | variables,
            input=request.body,
            capture_output=True,
        ).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200").split()[0]), headers, body
