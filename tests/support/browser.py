"""The system's Chromium, driven by Playwright, inside a test network that has no way out."""

import contextlib
import shlex
import shutil

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextlib.contextmanager
def chromium(network, directory):
    """Gives a Playwright `Browser`. `directory` takes the script that starts it in `network`."""
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; scripts/test installs it"
    launcher = directory / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(network.command([program]))} "$@"\n')
    launcher.chmod(0o755)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=launcher, args=[*_QUIET, "--disable-gpu", "--no-proxy-server"]
        )
        with contextlib.closing(browser):
            yield browser


def new_page(browser, **options):
    """A page with cookies and storage of its own, and the list of the errors that it will log.

    Chromium logs an error for each breach of the content security policy too.
    """
    context = browser.new_context(**options)
    context.set_default_timeout(PATIENCE_MS)
    page, errors = context.new_page(), []

    def note(message):
        if message.type == "error":
            errors.append(f"{message.text} at {message.location['url']}")

    page.on("console", note)
    page.on("pageerror", lambda error: errors.append(f"uncaught: {error}"))
    return page, errors
