"""Draws docs/console.png from the real console in Chromium, with Pi and a scripted model.

Given a directory, it also draws every page there, in light, in dark and on a phone. Like the tests
whose parts it uses, it needs root: sudo .venv/bin/python -m scripts.console_picture [DIRECTORY]
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page

from scripts.picture import FILES, HOST, SCRIPT, TABS
from tests.support import pi
from tests.support.browser import chromium, new_page
from tests.support.laptop import Laptop, embedded_laptop
from tests.support.network import Network
from tests.support.repositories import make_repository

PICTURE = Path(__file__).parent.parent / "docs/console.png"
DESKTOP = {"viewport": {"width": 1200, "height": 760}}
LOOKS = {
    "light": DESKTOP,
    "dark": DESKTOP | {"color_scheme": "dark"},
    "phone": {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True},
}
# The first turn only leaves a note, so that the log has a failed check too.
RUN = """
if [ "$ONGGI_TURN" = 1 ]; then echo "Reading brine.sh"; echo "A brine is 3% salt." > NOTES.md
else echo "Correcting the divisor"; sed -i 's|/ 10)|/ 100)|' brine.sh; fi
"""


def stage(directory: Path, cleanup: contextlib.ExitStack) -> tuple[Laptop, Browser]:
    network = cleanup.enter_context(contextlib.closing(Network(directory)))
    model = cleanup.enter_context(pi.ModelMock(network, HOST, SCRIPT))
    laptop = cleanup.enter_context(contextlib.closing(embedded_laptop(directory / "home", network)))
    asleep = laptop.teleport(make_repository(laptop.home / "cellar-docs"), "shell")["workspace"]
    laptop.run("hibernate", asleep, "--yes")
    task = ["--until", "sh check.sh", "--tag", "team:pantry", "Make the brine check pass"]
    laptop.run("run", *task, "--", "sh", "-c", RUN, cwd=make_repository(laptop.home / "ci", FILES))
    project = make_repository(laptop.home / "brine", FILES)
    workspace = laptop.teleport(project, "shell")["workspace"]
    pi.send_to(laptop, workspace)
    pi.configure_workspace(laptop, workspace, model)
    for name, command in TABS.items():
        laptop.teleport(project, name, "--workspace", workspace, "--", *command)
    laptop.sh(workspace, "curl -s http://telemetry.test; true")
    laptop.run("admin", "quota", "set", "--each-user", "--count", "5", "--memory", "32Gi")
    return laptop, cleanup.enter_context(chromium(network, directory))


def sign_in(laptop: Laptop, browser: Browser, look: str) -> Page:
    page, _ = new_page(browser, **LOOKS[look])
    page.goto(laptop.json("console")["url"])
    page.get_by_role("link", name="brine", exact=True).wait_for()
    return page


def open_agent(page: Page) -> None:
    page.get_by_role("link", name="brine", exact=True).click()
    page.get_by_role("tab", name="pi").click()
    page.get_by_text("Connected").wait_for()
    page.get_by_text("passes").wait_for()


def tour(laptop: Laptop, page: Page, prefix: Path) -> None:
    def shoot(name: str, sign: str) -> None:
        page.get_by_text(sign).locator("visible=true").first.wait_for()
        page.screenshot(path=f"{prefix}-{name}.png", animations="disabled")

    def press(name: str, role: str = "link") -> None:
        page.get_by_role(role, name=name, exact=True).last.click()

    shoot("workspaces", "awake")
    open_agent(page)
    shoot("terminal", "Connected")
    with laptop.start("exec", "brine", "--", "curl", "-s", f"http://{prefix.name}.cdn.test"):
        page.get_by_role("button", name="Refuse").click(trial=True)
        shoot("approval", "wants to connect")
        press("Refuse", "button")
        for state in ("visible", "detached"):
            page.locator(".notice").wait_for(state=state)
    for dialog, sign, way_out in (("Share", "A watcher", "Done"), ("Delete", "undone", "Cancel")):
        press(dialog, "button")
        shoot(dialog.lower(), sign)
        press(way_out, "button")
    for link, name, sign in (
        ("Egress", "egress", "Policy"),
        ("Workspaces", "", ""),
        ("cellar-docs", "asleep", "This workspace is"),
        ("Usage", "usage", "Your quota"),
        ("Runs", "runs", "Make the brine"),
        ("Make the brine check pass", "log", "The check passed"),
        ("Diff", "diff", "files changed"),
    ):
        press(link)
        if name:
            shoot(name, sign)
    press("Sign out", "button")
    shoot("sign-in", "API key")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        laptop, browser = stage(Path(scratch), stack)
        with sign_in(laptop, browser, "light") as page:
            page.set_viewport_size({"width": 1040, "height": 720})
            open_agent(page)
            page.screenshot(path=PICTURE, animations="disabled")
        for look in LOOKS if sys.argv[1:] else ():
            with sign_in(laptop, browser, look) as page:
                tour(laptop, page, Path(sys.argv[1]) / look)
