"""Serves the console's files, and under vendor/ the libraries that the build fetched.

A name is looked up in a listing and never joined to a path. Browsers ask again at every load, by
content, so an upgrade never leaves a page with a mix of old and new files.
"""

import hashlib
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from onggi_controller.web.auth.console_sessions import check_host
from onggi_controller.web.middleware.security_headers import PAGE_POLICY

# `mimetypes` is not used, because it reads the machine's own table.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/console")
async def go_to_console() -> Response:
    return RedirectResponse("/console/")


@router.get("/console/{name:path}")
def read_console_file(name: str, request: Request) -> Response:
    check_host(request)
    name = name or "index.html"
    served = _listing(files("onggi_controller.web.console") / "static", "")
    served |= _listing(files("onggi_xterm"), "vendor/")
    media_type = _TYPES.get(PurePosixPath(name).suffix)
    if not media_type or name not in served:
        raise HTTPException(404, "the console has no such file")
    content = served[name].read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:32]}"'
    headers = {
        "Cache-Control": "no-cache",
        "Content-Security-Policy": PAGE_POLICY,
        "Cross-Origin-Opener-Policy": "same-origin",
        "ETag": tag,
    }
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


def _listing(folder: Traversable, prefix: str) -> dict[str, Traversable]:
    found: dict[str, Traversable] = {}
    for entry in folder.iterdir():
        name = prefix + entry.name
        found |= _listing(entry, f"{name}/") if entry.is_dir() else {name: entry}
    return found
