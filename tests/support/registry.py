"""A real registry server in a test's network, and the images that tests push to it."""

import gzip
import hashlib
import io
import json
import platform
import socket
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

from tests.support.mocks import HttpsMock
from tests.support.waiting import eventually

HOST = "images.test"  # The shared cluster's server allows this registry, and no other.
PROGRAM = Path(sys.prefix, "registry/usr/bin/docker-registry")  # scripts/setup.sh unpacks it
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
_OCI = "application/vnd.oci.image"


def layer(files, links=None):
    """A gzipped layer. Each file is executable."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return gzip.compress(data.getvalue())


class Registry:
    def __init__(self, network, directory, name=HOST):
        self.name, self._network, self._directory = name, network, directory
        # The mock gives it a name, an address and a certificate, and then makes way.
        with HttpsMock(network, name, directory, trusted=True) as mock:
            self._address = mock.address
        tls = {"certificate": str(mock.certificate), "key": str(directory / f"{name}.key")}
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(directory / "stored")}},
            "http": {"addr": f"{self._address}:443", "tls": tls},
        }
        (directory / "registry.yml").write_text(json.dumps(settings))
        self.log = directory / "registry.log"
        serve = ["setpriv", "--pdeathsig=KILL", PROGRAM, "serve", "registry.yml"]
        with self.log.open("w") as log:
            self._server = subprocess.Popen(
                network.command(serve, directory), stdout=log, stderr=log
            )
        eventually(self._listens)

    def _listens(self):
        with self._network.entered(), socket.socket() as trial:
            return trial.connect_ex((self._address, 443)) == 0

    def push(self, name, layers, variables=(), architectures=(ARCHITECTURE,)):
        """With several architectures it is an index. A layer is gzipped, or a plain tar."""
        layout = self._directory / uuid.uuid4().hex
        (layout / "blobs/sha256").mkdir(parents=True)

        def stored(kind, content):
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            digest = hashlib.sha256(content).hexdigest()
            (layout / "blobs/sha256" / digest).write_bytes(content)
            described = {"digest": f"sha256:{digest}", "size": len(content)}
            return {"mediaType": f"{_OCI}.{kind}", **described}

        zipped = [each.startswith(b"\x1f\x8b") for each in layers]
        pairs = list(zip(layers, zipped, strict=True))
        blobs = [stored("layer.v1.tar" + "+gzip" * is_zipped, each) for each, is_zipped in pairs]
        plain = (gzip.decompress(each) if is_zipped else each for each, is_zipped in pairs)
        ids = [f"sha256:{hashlib.sha256(each).hexdigest()}" for each in plain]
        manifests = []
        for architecture in architectures:
            machine = {"os": "linux", "architecture": architecture}
            about = {"config": {"Env": variables}, "rootfs": {"type": "layers", "diff_ids": ids}}
            config = stored("config.v1+json", machine | about)
            manifest = {"schemaVersion": 2, "config": config, "layers": blobs}
            manifests.append(stored("manifest.v1+json", manifest) | {"platform": machine})
        if len(manifests) > 1:
            manifests = [stored("index.v1+json", {"schemaVersion": 2, "manifests": manifests})]
        (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
        (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        copy = ["skopeo", "--insecure-policy", "copy", "--quiet", "--all", "--preserve-digests"]
        copy += ["--dest-tls-verify=false", f"oci:{layout}", f"docker://{self.name}/{name}"]
        done = subprocess.run(self._network.command(copy), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return f"{self.name}/{name}"

    def close(self):
        self._server.kill()
        self._server.wait()
