"""A stand-in for an outside host that speaks HTTP/2 and HTTP/1.1: Node's own server."""

import subprocess

from tests.support import pi
from tests.support.mocks import make_certificate

_SERVER = """
const [key, cert, address] = process.argv.slice(1), { readFileSync } = require("fs");
const options = { key: readFileSync(key), cert: readFileSync(cert), allowHTTP1: true };
require("http2").createSecureServer(options, (request, response) => {
  if (request.url === "/mirror") {
    response.setHeader("content-type", "application/octet-stream");
    return request.pipe(response);
  }
  if (request.url === "/wait") return response.write("waiting");
  if (request.url === "/die") return response.write("half", () => process.exit());
  const login = request.headers.authorization ?? "";
  response.end(`${request.httpVersion} ${login} ${Buffer.from(login).toString("hex")}`);
}).listen(443, address, () => console.log("up"));
process.stdin.resume().on("end", process.exit);
"""


class Http2Mock:
    """Answers with the version of HTTP and the Authorization header, as it is and in hex.

    `/mirror` returns the request's body, `/wait` never ends, and `/die` ends the server.
    """

    port = 443

    def __init__(self, network, name, directory, trusted=False):
        self.name, self.address, self.url = name, network.next_address(), f"https://{name}"
        self.certificate, key = make_certificate(name, directory, trusted)
        network.add_host(name, self.address)
        node = pi.installed() / "bin/node"
        argv = network.command([node, "-e", _SERVER, key, self.certificate, self.address])
        self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"up\n"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()
