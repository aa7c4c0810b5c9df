"""A git host that takes one login over HTTPS, with a repository at `/team/jar.git`."""

import base64
import secrets

from tests.support.mocks import GitMock, HttpsMock
from tests.support.repositories import git, make_repository


class PrivateGitMock(GitMock, HttpsMock):
    def __init__(self, network, name, directory, user="oauth2"):
        self.user, self.token = user, f"FAKE{secrets.token_hex(16)}"
        self.repository = directory / "served/team/jar.git"
        seed = make_repository(directory / "seed", {"README.md": "private\n"})
        git(directory, "clone", "--quiet", "--bare", seed, self.repository)
        super().__init__(network, name, directory / "served", directory=directory, trusted=True)

    def respond(self, request):
        login = base64.b64encode(f"{self.user}:{self.token}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}":
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        return super().respond(request)
