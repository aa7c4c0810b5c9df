"""The egress rows' origin and client. Standard library only, since the client runs in a sandbox.

    serve ADDRESS PORT
    fetch HOST PORT CONNECTIONS BYTES [PROXY_ADDRESS PROXY_PORT]

`fetch` downloads BYTES on each of its connections, one after another, and prints the seconds.
"""

import os
import socket
import sys
import tempfile
import time

_BLOCK = 2**20
_HEAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"


def serve(address, port):
    block, path = tempfile.mkstemp()
    os.unlink(path)
    os.write(block, os.urandom(_BLOCK))
    listener = socket.create_server((address, int(port)))
    print("listening", flush=True)
    while True:
        with listener.accept()[0] as client:
            left = int(client.recv(4096).split()[1][1:])
            client.sendall(_HEAD)
            while left:
                left -= os.sendfile(client.fileno(), block, 0, min(left, _BLOCK))


def fetch(host, port, connections, size, proxy=None, proxy_port=None):
    target = (proxy, int(proxy_port)) if proxy else (socket.gethostbyname(host), int(port))
    tunnel = f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode()
    request = f"GET /{size} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode()
    buffer = bytearray(_BLOCK)
    began = time.perf_counter()
    for _ in range(int(connections)):
        with socket.socket() as sock:
            sock.connect(target)
            if proxy:
                sock.sendall(tunnel)
                while (reply := sock.recv(4096)) and not reply.endswith(b"\r\n\r\n"):
                    pass
            sock.sendall(request)
            received = 0
            while count := sock.recv_into(buffer):
                received += count
            assert received == len(_HEAD) + int(size), f"{received} bytes came"
    print(time.perf_counter() - began)


if __name__ == "__main__":
    {"serve": serve, "fetch": fetch}[sys.argv[1]](*sys.argv[2:])
