"""The tunnel that frames its own stream, against a real WebSocket server."""

import contextlib
import random
import subprocess
import sys
import threading

import pytest
from websockets.sync.server import unix_serve

from onggi.access import Access
from onggi.ssh import Ssh

LOST = b"The connection to the workspace was lost"


@contextlib.contextmanager
def tunnel_to(folder, handler, **options):
    with contextlib.chdir(folder):
        server = unix_serve(handler, "gateway.sock", max_size=None, **options)
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = Ssh(Access("id", "http://localhost/w/id", "t", folder / "gateway.sock")).env
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        argv = [sys.executable, "-IS", env["ONGGI_TUNNEL_SCRIPT"]]
        with subprocess.Popen(argv, env=env, **pipes) as tunnel:
            yield tunnel


def test_frames_of_every_length_pass_both_ways_and_pings_are_answered(tmp_path):
    blocks = [random.Random(n).randbytes(n) for n in (1, 125, 126, 65535, 65536, 700_000)]

    def echo(connection):
        for block in blocks:
            received = b""
            while len(received) < len(block):
                received += connection.recv()
            connection.ping().wait()
            connection.send(received)
        connection.send([b"frag", b"", b"ments"])
        assert list(connection) == []

    with tunnel_to(tmp_path, echo) as tunnel:
        for block in blocks:
            tunnel.stdin.write(block)
            tunnel.stdin.flush()
            assert tunnel.stdout.read(len(block)) == block
        assert tunnel.stdout.read(9) == b"fragments"
        assert tunnel.communicate() == (b"", b"")
    assert tunnel.returncode == 0


@pytest.mark.parametrize(
    ("ending", "clean"),
    [
        (lambda connection: connection.close(), True),
        (lambda connection: connection.close(4001, "revoked"), False),
        (lambda connection: connection.close_socket(), False),
    ],
)
def test_only_a_clean_end_passes_in_silence(tmp_path, ending, clean):
    with tunnel_to(tmp_path, ending) as tunnel:
        assert (tunnel.wait(), LOST in tunnel.stderr.read()) == (int(not clean), not clean)


@pytest.mark.parametrize(
    ("body", "said"), [('{"message": "no\\u001b[2J"}', rb"no\x1b[2J"), ("<p>", b"status 403")]
)
def test_a_refusal_is_explained_as_text(tmp_path, body, said):
    def refuse(connection, _request):
        return connection.respond(403, body)

    with tunnel_to(tmp_path, None, process_request=refuse) as tunnel:
        assert said in tunnel.communicate()[1]
    assert tunnel.returncode == 1
