"""The last page of a terminal's sign-in.

Anyone can send a victim the address that begins one, and the provider may ask nothing. So the
code leaves only by the user's own click or paste: a plain redirect could hand it to a forwarded
dev server on the victim's loopback.
"""

import base64
import hashlib
from html import escape
from urllib.parse import urlencode

from starlette.responses import HTMLResponse, RedirectResponse, Response

from onggi_controller.web.oidc.flows import Flow

_STYLE = (
    ":root{color-scheme:light dark;font:1rem/1.5 system-ui,sans-serif}"
    "body{max-width:34rem;margin:15vh auto;padding:0 1rem}"
    "code{font-size:1.1rem;overflow-wrap:anywhere;user-select:all}"
    "a{display:inline-block;padding:.5rem 1rem;border:1px solid;border-radius:.4rem}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
}


def confirmation(flow: Flow, code: str) -> Response:
    check = (
        "<p>This gives a terminal a key to all your workspaces. Go on only if you ran "
        "<code>onggi login</code> yourself just now, and it shows "
        f"<code>{escape(flow.challenge[:6])}</code>. If someone sent you here, close this tab.</p>"
    )
    if flow.port:
        step = f'<p><a href="{escape(_loopback(flow, code=code))}">Sign in my terminal</a></p>'
    else:
        step = (
            "<p>Paste this code there within five minutes. <strong>Never give it to anyone, or "
            f'to another page.</strong></p><p><code id="code">{escape(code)}</code></p>'
        )
    return _page("Sign in a terminal?", check + step, 200)


def refusal(flow: Flow, reason: str) -> Response:
    if flow.port:
        return RedirectResponse(_loopback(flow, error=reason), 303)
    return failure(reason, 403)


def failure(reason: str, status: int) -> Response:
    return _page("Not signed in", f"<p>{escape(reason[0].upper() + reason[1:])}.</p>", status)


def _loopback(flow: Flow, **answer: str) -> str:
    return f"http://127.0.0.1:{flow.port}/?{urlencode({'state': flow.challenge, **answer})}"


def _page(title: str, body: str, status: int) -> Response:
    head = '<meta name="viewport" content="width=device-width"><title>Onggi</title>'
    page = f'<!doctype html><html lang="en">{head}<style>{_STYLE}</style><h1>{title}</h1>{body}'
    return HTMLResponse(page, status, _HEADERS)
