"""Opens a page in the user's web browser."""

import html
import os
import subprocess
import sys

from onggi_common.home.files import replace_privately
from onggi_common.home.paths import config_directory


def has_browser() -> bool:
    """A text browser would take over the terminal, so on Linux only a desktop counts."""
    signs = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    on_own_mac = sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ
    return on_own_mac or any(map(os.environ.get, signs))


def open_page(url: str) -> None:
    # It gets its own process: `webbrowser` may wait for the browser, which prints on our output.
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def open_secret_page(url: str) -> None:
    """Goes through a private file, as every user of a machine can read a process's arguments."""
    page = config_directory() / "open-console.html"
    refresh = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    replace_privately(page, f"<!doctype html><title>Onggi</title>{refresh}\n")
    open_page(page.as_uri())
