"""`onggi login` through the server's identity provider.

The server gives its code to the browser that signed in, which passes it to a loopback port or shows
it for pasting. The CLI never polls for the code, so an attacker who sends a victim their own
sign-in address receives nothing. The code works only with the verifier that stays in this process.
"""

import base64
import contextlib
import hashlib
import queue
import re
import secrets
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import typer

from onggi.connection.transport import Transport
from onggi.errors import OnggiError, UsageError
from onggi.state.servers import Server
from onggi.ui import web_browser
from onggi.ui.reporter import note

_TIMEOUT_SECONDS = 600


def offered(url: str) -> bool:
    return bool(_request(url, "GET", "/console/sign-in-methods").get("oidc"))


def sign_in(url: str, *, paste: bool) -> str:
    """Signs the user in, and gives a new API key."""
    verifier = secrets.token_urlsafe(48)
    digest = hashlib.sha256(verifier.encode()).digest()
    challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    start = f"{url}/console/oidc?challenge={challenge}"
    note(f"The browser will ask whether your terminal shows {challenge[:6]}.")
    code = (
        _pasted(start) if paste or not web_browser.has_browser() else _redirected(start, challenge)
    )
    reply = _request(url, "POST", "/v1/sign-ins", json={"code": code, "verifier": verifier})
    return str(reply["key"])


def _pasted(start: str) -> str:
    note(f"Open this in a browser on any machine, sign in, and paste the code here:\n  {start}")
    if sys.stdin.isatty():
        code = str(typer.prompt("Code", hide_input=True, err=True)).strip()
    elif not (code := sys.stdin.readline().strip()):
        raise UsageError("no code came on stdin; run `onggi login` again")
    if not re.fullmatch(r"[!-~]{1,1024}", code):
        raise UsageError("that is not a code; run `onggi login` again, and paste the code alone")
    return code


def _redirected(start: str, challenge: str) -> str:
    answers = queue.SimpleQueue[dict[str, str]]()
    with _listening(challenge, answers) as port:
        start += f"&port={port}"
        note(f"Sign in in your browser. If it does not appear, open this:\n  {start}")
        web_browser.open_page(start)
        try:
            answer = answers.get(timeout=_TIMEOUT_SECONDS)
        except queue.Empty:
            raise OnggiError(
                "nobody signed in; if the browser is on another machine, pass --no-browser"
            ) from None
    if "code" not in answer:
        raise OnggiError(answer.get("error", "the sign-in failed"))
    return answer["code"]


@contextlib.contextmanager
def _listening(challenge: str, answers: queue.SimpleQueue[dict[str, str]]) -> Iterator[int]:
    class Callback(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            answer = dict(parse_qsl(urlsplit(self.path).query))
            if answer.get("state") != challenge:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this tab, and go back to the terminal.\n")
            answers.put(answer)

        def log_message(self, *_: object, **__: object) -> None:
            """Logs nothing, since the request's line holds the code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Callback) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _request(url: str, method: str, path: str, **options: Any) -> Any:
    with contextlib.closing(Transport(Server(url, "none"))) as transport:
        return transport.request(method, path, **options)
