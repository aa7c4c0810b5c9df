"""The console in headless Chromium, on one real workspace, which the last test deletes.

A test fails if any of its pages logs an error or breaches the content security policy.
"""

import json
import re
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, new_page
from tests.support.controllers import controller_url, new_key
from tests.support.mocks import HttpMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

MARKUP = "<img id=planted src=x onerror=alert(1)>"
SHELL = "PS1='ready> ' exec bash --norc"

# What a dev server's page could try. Gives how much of the console's storage it sees, what came of
# reading a reply, and the code that its terminal socket was closed with.
NEIGHBOUR = """async ([origin, id, session]) => {
  const workspace = `${origin}/v1/workspaces/${id}`, credentials = "include";
  const failed = () => "failed";
  const blind = {method: "POST", mode: "no-cors", credentials};
  await fetch(`${workspace}:hibernate`, blind).catch(failed);
  const read = await fetch(workspace, {credentials}).then((reply) => reply.text(), failed);
  const socket = new WebSocket(`ws${origin.slice(4)}/w/${id}/v1/terminal/${session}`, ["onggi"]);
  socket.onopen = () => socket.send(new TextEncoder().encode("touch ~/neighbour\\r"));
  const {code} = await new Promise((resolve) => (socket.onclose = resolve));
  return [localStorage.length, read, code];
}"""


@pytest.fixture(scope="module")
def workspace(laptop):
    root = make_repository(laptop.home / "project")
    made = laptop.teleport(root, "--", "sh", "-c", SHELL)
    origin = controller_url(laptop)
    return SimpleNamespace(
        id=made["workspace"],
        session=made["session"],
        root=root,
        origin=origin,
        url=f"{origin}/console/#/w/{made['workspace']}",
    )


@pytest.fixture(scope="module")
def browser(network, tmp_path_factory):
    with chromium(network, tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture(scope="module")
def signed_in(browser, laptop, workspace):
    page, errors = new_page(browser)
    link = laptop.json("console")["url"]
    page.goto(link)
    expect(page.get_by_role("heading", name="Workspaces")).to_be_visible()
    return SimpleNamespace(page=page, errors=errors, link=link)


@pytest.fixture
def page(signed_in):
    """The owner's."""
    yield signed_in.page
    errors, signed_in.errors[:] = signed_in.errors[:], []
    assert errors == []


def open_terminal(page, workspace, state="Connected"):
    page.goto("about:blank")
    page.goto(workspace.url)
    expect(page.get_by_text(state, exact=True)).to_be_visible()
    return page.locator(".xterm-rows")


def rows(screen):
    return [row.rstrip() for row in screen.locator("> div").all_text_contents()]


def enter(page, line):
    page.keyboard.type(line)
    page.keyboard.press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(target, key="Tab"):
    """Reaches `target` with `key` alone, and presses Enter on it."""
    expect(target).to_be_enabled()
    for _ in range(40):
        if target.evaluate("(element) => element === document.activeElement"):
            return target.page.keyboard.press("Enter")
        target.page.keyboard.press(key)
    pytest.fail(f"the keyboard does not reach {target}")


def test_a_terminal_shows_the_same_screen_after_a_reload(page, workspace):
    assert "link=" not in page.url
    page.get_by_role("link", name="project", exact=True).click()
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    screen = page.locator(".xterm-rows")
    enter(page, r"printf '\e[38;2;250;200;100m%s\e[m\n' answer-$((6 * 7))")
    expect(screen).to_have_text(re.compile(r"answer-42\s*ready>\s*$"))
    page.keyboard.type("half a line")
    expect(screen).to_contain_text("half a line")
    before = rows(screen)

    page.reload()
    expect(screen).to_contain_text("half a line")
    eventually(lambda: rows(screen) == before)  # it is painted again, with its scrollback
    expect(screen.get_by_text("answer-42")).to_have_css("color", "rgb(250, 200, 100)")
    page.keyboard.press("Control+U")
    enter(page, "echo again-$((6 * 7))")
    expect(screen).to_contain_text("again-42")


def test_tabs_open_switch_and_close_while_the_list_follows(page, browser, workspace, laptop):
    def shows(name):
        expect(page.get_by_role("tab", selected=True)).to_have_text(name)
        expect(page.get_by_text("Connected", exact=True)).to_be_visible()
        expect(page.locator(".xterm textarea")).to_be_focused()
        expect(page).to_have_url(f"{workspace.url}/terminal/{name}")

    first, dialog = workspace.session, page.get_by_role("dialog")
    listing, errors = new_page(browser, storage_state=page.context.storage_state())
    with listing.context:
        listing.goto(f"{workspace.origin}/console/")
        listed = listing.locator(".session b")
        expect(listed).to_have_text([first])
        screen = open_terminal(page, workspace)
        enter(page, "clear; echo first-$((6 * 7))")
        expect(screen).to_contain_text("first-42")

        button(page, "New tab").click()
        shows("shell")
        enter(page, 'echo "second-$((6 * 7)) in $PWD"')
        expect(screen).to_contain_text("second-42 in /home/sandbox/project")
        expect(screen).not_to_contain_text("first-42")
        page.get_by_role("tab", name=first, exact=True).click()
        shows(first)
        expect(screen).to_contain_text("first-42")
        expect(screen).not_to_contain_text("second-42")
        page.keyboard.press("Control+Shift+X")
        page.keyboard.press("ArrowRight")
        expect(page.get_by_role("tab", name="shell", exact=True)).to_be_focused()
        expect(screen).to_contain_text("second-42")

        button(page, "Close tab").click()
        expect(dialog).to_contain_text("Close shell?")
        button(dialog, "Cancel").click()
        expect(listed).to_have_text([first, "shell"])
        assert laptop.sessions(workspace.id) == {first: True, "shell": True}
        button(page, "Close tab").click()
        button(dialog, "Close session").click()
        expect(page.get_by_role("tab")).to_have_text([first])
        shows(first)
        expect(screen).to_contain_text("first-42")
        expect(listed).to_have_text([first])
        assert laptop.sessions(workspace.id) == {first: True}
    assert errors == []


def test_a_used_link_signs_no_other_browser_in(browser, signed_in):
    other, errors = new_page(browser)
    with other.context:
        other.goto(signed_in.link)
        expect(other.get_by_role("alert")).to_contain_text("used already")
        assert (other.context.cookies(), other.evaluate("localStorage.length")) == ([], 0)
    assert [each for each in errors if "status of 401" not in each] == []


def test_names_logs_and_diffs_stay_text_on_every_page(page, workspace, laptop):
    def shows(address, *texts):
        page.goto(f"{workspace.origin}/console/#/{address}")
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("#planted")).to_have_count(0)

    page.evaluate(
        """([id, name]) => import("./api.js").then(
             ({send}) => send("PATCH", `/v1/workspaces/${id}`, {name}))""",
        [workspace.id, f"name{MARKUP}"],
    )
    script = 'echo "log$0"; echo "line$0" > "file$0"'
    command = ["--workspace", workspace.id, f"task{MARKUP}", "--", "sh", "-c", script, MARKUP]
    run = laptop.run("run", "--json", *command, cwd=workspace.root).stdout
    run = json.loads(run)["run"]

    shows(f"runs/{run}", f"task{MARKUP}", f"log{MARKUP}")
    shows(f"runs/{run}/diff", f"file{MARKUP}", f"line{MARKUP}")
    shows("", "Workspaces", f"name{MARKUP}")
    shows("runs", "Runs", f"task{MARKUP}")
    shows("usage", "Your quota", "Everything")
    shows(f"w/{workspace.id}/runs", f"name{MARKUP}", f"task{MARKUP}")
    screen = open_terminal(page, workspace)
    enter(page, "cat file*")
    expect(screen).to_contain_text(f"line{MARKUP}")
    expect(page.locator("#planted")).to_have_count(0)


def test_a_page_on_another_port_gets_the_cookie_and_can_do_nothing_with_it(
    page, workspace, laptop, network
):
    routes = {"/": (200, {"Content-Type": "text/html"}, b"<title>dev server</title>")}
    with (
        HttpMock(network, port=0, address="127.0.0.1", routes=routes) as server,
        page.context.new_page() as neighbour,
    ):
        neighbour.goto(server.url)
        tried = neighbour.evaluate(NEIGHBOUR, [workspace.origin, workspace.id, workspace.session])
        assert tried == [0, "failed", 4001]
        assert neighbour.evaluate("document.cookie") == ""
        with neighbour.expect_console_message(lambda it: "frame-ancestors" in it.text):
            neighbour.set_content(f'<iframe src="{workspace.url}"></iframe>')

    # Its server is no browser, and may name any origin.
    headers = {"Cookie": server.requests[0].headers["Cookie"], "Origin": workspace.origin}
    proof = page.evaluate("localStorage['onggi.proof.v1']")
    with network.entered(), httpx.Client(headers=headers, trust_env=False, timeout=60) as http:
        url = f"{workspace.origin}/v1/workspaces/{workspace.id}"
        assert http.get(url).status_code == 401
        assert http.get(url, headers={"X-Onggi-Proof": proof}).json()["status"] == "ready"
    assert "neighbour" not in laptop.sh(workspace.id, "ls ~")


def test_a_waiting_program_goes_on_if_allowed_and_fails_if_refused(
    page, workspace, laptop, network
):
    def refusals():
        events = laptop.json("admin", "audit", "--workspace", workspace.id)
        return [each["details"] for each in events if each["action"] == "egress.refuse"]

    with HttpMock(network, "pending.test") as host, HttpMock(network, "unwanted.test") as unwanted:
        page.goto("about:blank")
        with page.expect_websocket(lambda it: it.url.endswith("/questions")) as questions:
            heard = []
            page.on("websocket", lambda it: it.on("framereceived", lambda _: heard.append(it)))
            screen = open_terminal(page, workspace)
        eventually(lambda: page.title() and questions.value in heard)
        enter(page, f"clear; curl -sS {host.url}")
        question = page.get_by_role("region", name="Pending approval")
        expect(question).to_contain_text("pending.test:80")
        expect(button(question, "Allow")).to_be_enabled()
        assert host.connections == 0
        button(question, "Allow").click()
        expect(screen).to_contain_text("hello from pending.test")

        page.locator(".xterm").click()
        enter(page, f"curl -fsS {unwanted.url} || echo failed-$((6 * 7))")
        expect(question).to_contain_text("unwanted.test:80")
        button(question, "Refuse").click()
        expect(screen).to_contain_text("failed-42")
        expect(question).to_have_count(0)
        assert eventually(refusals) == [{"entry": "unwanted.test:80"}]
        assert unwanted.connections == 0
    page.get_by_role("link", name="Egress").click()
    expect(page.get_by_role("table")).to_contain_text("pending.test")


def test_a_watcher_cannot_type_and_loses_the_screen_when_revoked(page, browser, workspace, laptop):
    key = new_key(laptop, "watcher")["key"]
    page.goto(f"{workspace.url}/runs")
    press(button(page, "Share"))
    expect(page.get_by_label("Teammate")).to_be_focused()
    enter(page, "watcher")
    expect(button(page, "Revoke watcher")).to_be_visible()
    page.keyboard.press("Escape")

    watcher, errors = new_page(browser)
    with watcher.context:
        watcher.goto(workspace.url)
        expect(watcher.get_by_label("API key")).to_be_focused()
        enter(watcher, key)
        expect(watcher.get_by_text("Watching, read-only")).to_be_visible()
        expect(watcher.locator("main").get_by_role("button")).to_have_count(0)
        watcher.locator(".xterm").click()
        enter(watcher, "echo intruding")
        # Nor does it help to pass by the page's own restraint.
        watcher.evaluate(
            """async (path) => {
              const socket = (await import("./api.js")).openSocket(path);
              await new Promise((resolve) => (socket.onmessage = resolve));
              socket.send(new TextEncoder().encode("echo intruding\\r"));
            }""",
            f"/w/{workspace.id}/v1/terminal/{workspace.session}?readOnly=false",
        )
        open_terminal(page, workspace)
        enter(page, "echo owner-$((6 * 7))")
        expect(watcher.locator(".xterm-rows")).to_contain_text("owner-42")
        expect(watcher.locator(".xterm-rows")).not_to_contain_text("intruding")
        assert errors == []

        page.keyboard.press("Control+Shift+X")
        press(button(page, "Share"), "Shift+Tab")
        press(button(page, "Revoke watcher"))
        expect(watcher.get_by_text("This workspace is not here")).to_be_visible()


def test_a_guest_comes_in_after_a_warning_and_signs_out(page, browser, workspace, laptop, network):
    key = new_key(laptop, "guest")["key"]
    secret = ["TOKEN", "--host", "api.console.test", "--workspace", workspace.id]
    laptop.run("secret", "set", *secret, input="the-owners-real-value")
    page.goto("about:blank")
    page.goto(f"{workspace.url}/runs")
    button(page, "Share").click()
    page.get_by_label("Teammate").fill("guest")
    page.get_by_label("Access").select_option("Can use")
    button(page, "Add").click()
    warning = page.get_by_role("dialog", name="Let guest use")
    expect(warning).to_contain_text("They can act as you through your credentials")
    expect(warning.get_by_role("listitem")).to_have_text(["TOKEN for api.console.test"])
    expect(button(warning, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Teammate")).to_be_focused()
    assert "guest" not in [each["user"] for each in laptop.json("share", workspace.id)]
    button(page, "Add").click()
    button(warning, "Share for use").click()
    expect(page.get_by_role("listitem").filter(has_text="guest")).to_contain_text("can use")
    page.goto("about:blank")

    guest, errors = new_page(browser)
    with guest.context, network.entered(), httpx.Client(trust_env=False, timeout=60) as http:
        guest.goto(workspace.url)
        expect(guest.get_by_label("API key")).to_be_focused()
        enter(guest, key)
        expect(guest.get_by_text("Connected", exact=True)).to_be_visible()
        enter(guest, "echo guest-$((6 * 7))")
        expect(guest.locator(".xterm-rows")).to_contain_text("guest-42")
        [cookie] = guest.context.cookies()
        http.headers["Cookie"] = f"{cookie['name']}={cookie['value']}"
        http.headers["X-Onggi-Proof"] = guest.evaluate("localStorage['onggi.proof.v1']")
        assert http.get(f"{workspace.origin}/v1/me").status_code == 200

        button(guest, "Sign out").click()
        expect(guest.get_by_label("API key")).to_be_focused()
        expect(guest.locator(".xterm")).to_have_count(0)
        eventually(lambda: guest.context.cookies() == [])
        assert guest.evaluate("localStorage.length") == 0
        assert http.get(f"{workspace.origin}/v1/me").status_code == 401
    # A poll may have been on its way.
    assert [each for each in errors if "status of 401" not in each] == []


def test_hibernate_wake_delete_and_restore_by_keyboard(page, signed_in, workspace, laptop):
    def status():
        return {id: each["status"] for id, each in laptop.workspaces().items()}.get(workspace.id)

    page.goto(f"{workspace.url}/runs")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_have_count(0)
    press(button(page, "Hibernate"))
    press(button(dialog, "Hibernate"))
    expect(page.locator(".title .badge")).to_have_text("hibernated")
    assert status() == "hibernated"
    press(button(page, "Wake"))
    expect(page.locator(".title .badge")).to_have_text("ready")

    press(button(page, "Delete"))
    expect(button(dialog, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    assert status() == "ready"
    press(button(page, "Delete"))
    expect(dialog).to_contain_text("can be restored for 7 days")
    press(button(dialog, "Delete workspace"))
    expect(page.get_by_text("can be restored from the trash until")).to_be_visible()
    expect(page.get_by_text("No workspaces yet")).to_be_visible()
    assert status() is None
    press(page.get_by_text("Trash (1)"))
    expect(page.locator(".trash-row")).to_contain_text(workspace.id[:8])
    press(button(page, "Restore"))
    expect(page.locator(".title .badge")).to_have_text("hibernated")
    assert laptop.json("trash") == []
    # A poll may have asked for it once more.
    signed_in.errors[:] = [each for each in signed_in.errors if "status of 404" not in each]
