"""A controller with no sandboxes, a real identity provider, and a user's browser, on loopback."""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

import httpx

from onggi_controller.crypto.tokens import Signer
from onggi_controller.server.sockets import Listener, bind_path, bind_port, own_url
from onggi_controller.services.context import Context
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, audit
from onggi_controller.web.app import make_app
from onggi_controller.web.auth.access import Controller
from tests.support import pi
from tests.support.stores import StoreRig

LIBRARY = Path(sys.prefix, "oidc-provider/node_modules/oidc-provider/lib/index.js")
CLIENT_SECRET = "a secret+of/ours"


class SignInServer(StoreRig):
    def __init__(self, state, port=0):
        self.settings = Settings()
        super().__init__(state, self.settings)
        context = Context(self.store, None, None, None, self.settings, None)
        self.app = make_app(Controller(context, Signer(b"s" * 32), None))
        # A second port stands for the same server after a restart.
        ports = [bind_port("127.0.0.1", each, self.settings) for each in (port, 0)]
        self.url, self.other_url = (own_url(each, self.settings) for each in ports)
        self.app.state.own_url, self.socket = self.url, state / "private.sock"
        sockets = [*ports, bind_path(self.socket)]
        for each in sockets:
            each.listen()
        self._listener = Listener(self.app)
        self._thread = threading.Thread(target=asyncio.run, args=[self._listener.serve(sockets)])
        self._thread.start()

    def configure(self, **values):
        for name, value in Settings(**values):
            setattr(self.settings, name, value)
        with contextlib.suppress(KeyError):
            del self.app.state.provider

    def new_key(self, user):
        key, record = self.do(accounts.create_key, user, "default")
        return key, record.id

    def actions(self, user):
        return [each.action for each in self.do(audit.newest, 1000) if each.user.name == user]

    def close(self):
        self._listener.should_exit = True
        self._thread.join()
        self.store.close()


class Page(httpx.Client):
    """Sends what the console's page would."""

    def __init__(self, url, **headers):
        headers = {"Origin": url, "Connection": "close"} | headers
        super().__init__(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)

    def sign_in(self, **body):
        reply = self.post("/console/session", json=body)
        if reply.is_success:
            self.headers["X-Onggi-Proof"] = reply.json()["proof"]
        return reply

    def through_provider(self, address, claims):
        """Signs in at the provider's `address`. Gives the address that it sends the browser to."""
        form = self.get(address).next_request.url
        resumed = self.get(form, params={"claims": json.dumps(claims)}).next_request.url
        return self.get(resumed).next_request.url

    def single_sign_on(self, claims, start="/console/oidc"):
        return self.get(self.through_provider(self.get(start).headers["location"], claims))


@contextlib.contextmanager
def identity_provider(server_url):
    """Gives its issuer."""
    script = Path(__file__).with_name("oidc_provider.mjs")
    program = pi.installed() / "bin/node"  # a system's Node may be too old for the library
    command = [program, script, LIBRARY, f"{server_url}/console/oidc/callback"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:
        try:
            yield next(line.split()[1] for line in node.stdout if line.startswith("issuer "))
        finally:
            node.kill()
