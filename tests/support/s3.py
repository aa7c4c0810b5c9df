"""A real S3 server, SeaweedFS, on ports of its own.

It takes its first write some seconds after it starts, so start one early and share it. Whoever
runs boto3 against it must have `variables`, which also keep boto3 from looking anywhere else.
"""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

PROGRAM = Path(sys.prefix, "seaweedfs/bin/weed")  # scripts/setup.sh installs it
KEY_ID, SECRET = "made-up-key-id", "made-up-s3-secret"
_SERVICES = ("s3", "master", "volume", "filer")


def _free_ports(count):
    """Below the range that the kernel hands out, so that they stay free across a restart."""
    with contextlib.ExitStack() as held:
        ports = []
        while len(ports) < count:
            port = random.SystemRandom().randrange(20000, 32000)
            with contextlib.suppress(OSError):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
                ports.append(port)
        return ports


class S3:
    def __init__(self, network=None, address="127.0.0.1"):
        """In `network` if one is given. Returns at once; `bucket` waits for it."""
        self._network = network
        self._directory = Path(tempfile.mkdtemp(prefix="onggi-s3-"))
        self._ports = ports = _free_ports(2 * len(_SERVICES))
        self.port = ports[0]
        self._command = ["setpriv", "--pdeathsig=KILL", PROGRAM, "server", "-s3"]
        self._command += [f"-dir={self._directory}", f"-ip={address}", f"-ip.bind={address}"]
        self._command += ["-master.peers=none", "-master.telemetry=false", "-s3.port.iceberg=0"]
        self._command += ["-master.volumeSizeLimitMB=64", "-volume.max=500"]
        self._command += ["-volume.minFreeSpace=0"]
        for service, port, grpc in zip(_SERVICES, ports[::2], ports[1::2], strict=True):
            self._command += [f"-{service}.port={port}", f"-{service}.port.grpc={grpc}"]
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{address}:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        self.start()

    def start(self):
        command = self._network.command(self._command) if self._network else self._command
        with (self._directory / "log").open("ab") as log:
            self._server = subprocess.Popen(
                command,
                cwd=self._directory,
                env={"PATH": os.environ["PATH"], **self.variables},
                stdout=log,
                stderr=log,
            )

    def stop(self):
        self._server.kill()
        self._server.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self._directory)
        for port in self._ports:
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()

    def client(self):
        """Use it, and `bucket`, on a thread that is in the server's network."""
        return boto3.Session(KEY_ID, SECRET, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def bucket(self):
        """A new bucket's name, once it takes writes."""
        name, client, deadline = f"b-{uuid.uuid4().hex}", self.client(), time.monotonic() + 120
        while True:
            try:
                with contextlib.suppress(client.exceptions.BucketAlreadyOwnedByYou):
                    client.create_bucket(Bucket=name)
                client.put_object(Bucket=name, Key="ready", Body=bytes(4096))
                client.delete_object(Bucket=name, Key="ready")
                return name
            except (BotoCoreError, ClientError):
                log = (self._directory / "log").read_text()[-2000:]
                assert self._server.poll() is None, log
                assert time.monotonic() < deadline, log
                time.sleep(0.1)
