"""A git host on port 22 that lets anyone list a repository's refs."""

import asyncio
import shlex
import subprocess

import asyncssh

from tests.support.mocks import TcpMock


class _Anyone(asyncssh.SSHServer):
    def begin_auth(self, username):
        return False


class GitOverSshMock(TcpMock):
    def __init__(self, network, name, root):
        self._root = root
        self._key = asyncssh.generate_private_key("ssh-ed25519")
        self.known_host = f"{name} {self._key.export_public_key().decode().strip()}"
        super().__init__(network, name, 22, script=lambda sock: asyncio.run(self._talk(sock.dup())))

    async def _talk(self, sock):
        options = {"server_factory": _Anyone, "process_factory": self._list_refs, "encoding": None}
        connection = await asyncssh.run_server(sock, server_host_keys=[self._key], **options)
        await connection.wait_closed()

    async def _list_refs(self, process):
        repository = self._root / shlex.split(process.command)[1]
        command = ["git", "upload-pack", "--advertise-refs", repository]
        process.stdout.write(await asyncio.to_thread(subprocess.check_output, command))
        await process.stdin.read(4)
        process.exit(0)
