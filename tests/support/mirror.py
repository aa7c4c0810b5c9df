"""A mirror for the real mise, with small stand-ins for node, jq and prettier.

The stand-in for node runs its script with sh, so the npm packages here are shell scripts.
"""

import base64
import contextlib
import hashlib
import io
import json
import platform
import re
import tarfile
from urllib.parse import unquote

from tests.support.mocks import HttpMock

HOST = "mirror.test"
URL = f"http://{HOST}"
# What an operator would put in ONGGI_MIRRORS.
MIRRORS = {
    "MISE_NODE_MIRROR_URL": f"{URL}/node/",
    "MISE_NODE_GPG_VERIFY": "0",
    "MISE_URL_REPLACEMENTS": json.dumps(
        {"https://api.github.com": f"{URL}/api", "https://github.com": f"{URL}/github"}
    ),
    "MISE_AQUA_GITHUB_ATTESTATIONS": "0",
    "MISE_USE_VERSIONS_HOST": "0",
    "NPM_CONFIG_REGISTRY": f"{URL}/npm/",
}

_NODE_ARCH, _JQ_ARCH = {"x86_64": ("x64", "amd64"), "aarch64": ("arm64",) * 2}[platform.machine()]
_NPM = '#!/bin/sh\nexec node "${0%/*}/../lib/node_modules/npm/bin/npm-cli.js" "$@"\n'
_DATE = "2025-01-01T00:00:00Z"


def _archive(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=0) as archive:
        for name, text in files.items():
            content = text.encode() if isinstance(text, str) else text
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def _checksums(name, data):
    return f"{hashlib.sha256(data).hexdigest()}  {name}\n".encode()


class Mirror(HttpMock):
    def __init__(self, network):
        self.files = {}
        self._nodes = []
        self.add_node("24.1.0", lts="Krypton")
        self.add_node("22.3.0", lts="Jod")
        self._add_jq("1.7.1")
        self.add_package("prettier", "3.3.0")
        self._turn = contextlib.ExitStack()
        self._turn.enter_context(network.sole_use(HOST))
        super().__init__(network, HOST)

    def close(self):
        with self._turn:
            super().close()

    def respond(self, request):
        path = re.sub("/+", "/", unquote(request.path.partition("?")[0]))
        return (200, {}, self.files[path]) if path in self.files else (404, {}, b"not here")

    def add_node(self, version, lts=False, on_install="", real=None, npm=None):
        """mise tries a new node with `-v`, which runs the shell code `on_install`.

        `real` is a program to serve in place of the stand-in, and `npm` the files of a real npm.
        """
        name = f"node-v{version}-linux-{_NODE_ARCH}"
        node = f'case "$1" in -v) {on_install}\necho v{version};; --version) echo v{version};;'
        programs = {
            "bin/node": f'{node} *) exec sh "$@";; esac',
            "bin/npm": "echo 10.0.0",
            "lib/node_modules/npm/bin/npm-cli.js": "console.log('10.0.0')"
            if real
            else "echo 10.0.0",
        }
        files = {f"{name}/{n}": f"#!/bin/sh\n{code}\n" for n, code in programs.items()}
        if npm:
            files |= {f"{name}/lib/node_modules/npm/{path}": each for path, each in npm.items()}
            files[f"{name}/bin/npm"] = _NPM
        data = _archive(files | ({f"{name}/bin/node": real.read_bytes()} if real else {}))
        self._nodes.append({"version": f"v{version}", "date": _DATE[:10], "files": [], "lts": lts})
        self._nodes.sort(key=lambda node: [*map(int, node["version"][1:].split("."))], reverse=True)
        self.files |= {
            "/node/index.json": json.dumps(self._nodes).encode(),
            f"/node/v{version}/{name}.tar.gz": data,
            f"/node/v{version}/SHASUMS256.txt": _checksums(f"{name}.tar.gz", data),
        }

    def add_package(self, name, version):
        manifest = {"name": name, "version": version, "bin": {name: "cli.js"}}
        script = f"#!/usr/bin/env node\necho {name} {version} on $(node --version)\n"
        self.publish(manifest, {"cli.js": script})

    def publish(self, manifest, files):
        name, version = manifest["name"], manifest["version"]
        files = files | {"package.json": json.dumps(manifest)}
        data = _archive({f"package/{path}": content for path, content in files.items()})
        path = f"/npm/{name}/-/{name}-{version}.tgz"
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        dist = {"tarball": URL + path, "integrity": f"sha512-{digest}"}
        listing = {
            "name": name,
            "dist-tags": {"latest": version},
            "versions": {version: manifest | {"dist": dist}},
            "time": {version: _DATE},
        }
        self.files |= {path: data, f"/npm/{name}": json.dumps(listing).encode()}

    def _add_jq(self, version):
        tag, name = f"jq-{version}", f"jq-linux-{_JQ_ARCH}"
        program = f"#!/bin/sh\necho {tag} from the mirror\n".encode()
        downloads = f"/jqlang/jq/releases/download/{tag}"
        assets = {name: program, "sha256sum.txt": _checksums(name, program)}
        release = {
            "tag_name": tag,
            "draft": False,
            "prerelease": False,
            "created_at": _DATE,
            "published_at": _DATE,
            "assets": [
                {
                    "name": each,
                    "url": f"https://github.com{downloads}/{each}",
                    "browser_download_url": f"https://github.com{downloads}/{each}",
                }
                for each in assets
            ],
        }
        releases = "/api/repos/jqlang/jq/releases"
        self.files |= {f"/github{downloads}/{each}": data for each, data in assets.items()}
        self.files[releases] = json.dumps([release]).encode()
        for path in (f"{releases}/latest", f"{releases}/tags/{tag}"):
            self.files[path] = json.dumps(release).encode()
