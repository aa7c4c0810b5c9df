"""What crosses the bridge, as pairs of messages that the official schema accepts."""

import os

import pytest
from acp import schema
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi.acp import messages, translation
from onggi.acp.paths import Paths, spelling_of
from onggi.commands.acp import as_subcommand

HERE, THERE = "/Users/ann/my jar", "/home/sandbox/jar"
PATHS = Paths(HERE, THERE, f"{THERE}/src")
URI_HERE = "file:///Users/ann/my%20jar"
EVERYTHING = {"promptCapabilities": {"image": True, "embeddedContext": True}}
text = translation.text


def link(uri):
    return {"type": "resource_link", "name": "a", "uri": uri}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "text": "x = 1"}}


def call(**fields):
    return {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Edit", **fields}


def diff(path):
    return {"type": "diff", "path": path, "oldText": None, "newText": f"see {THERE}"}


def chunk(content):
    return {"sessionUpdate": "agent_message_chunk", "content": content}


def inward(method, params, capabilities=EVERYTHING):
    return translation.inward(translation.allowed(method, params), PATHS, capabilities)


def test_the_greetings_fit_the_schema_and_offer_the_agent_nothing():
    offered = schema.InitializeRequest.model_validate(translation.initialize_params())
    client = offered.client_capabilities
    assert {client.terminal, client.fs.read_text_file, client.fs.write_text_file} == {False}
    agent = schema.InitializeResponse.model_validate(translation.initialize_result())
    assert agent.agent_capabilities.load_session


def test_mcp_servers_and_their_credentials_stay_here():
    server = {"name": "db", "command": "db", "args": [], "env": [{"name": "K", "value": "secret"}]}
    extras = {"mcpServers": [server], "additionalDirectories": ["/etc"], "_meta": {"k": "secret"}}
    sent = inward("session/load", {"sessionId": "s", "cwd": f"{HERE}/src", **extras})
    assert sent == {"sessionId": "s", "cwd": f"{THERE}/src", "mcpServers": []}
    schema.LoadSessionRequest.model_validate(sent)


@pytest.mark.parametrize(
    ("block", "capabilities", "sent"),
    [
        (text(f"open {HERE}/a"), {}, text(f"open {HERE}/a")),
        (link(f"{URI_HERE}/%C3%A9.py#L3:9"), {}, link(f"file://{THERE}/%C3%A9.py#L3:9")),
        (link("https://example.test/a"), {}, link("https://example.test/a")),
        (link(f"{URI_HERE}2/a"), {}, text("[a is outside the project, and not in this sandbox]")),
        (embedded(f"{URI_HERE}/a"), EVERYTHING, embedded(f"file://{THERE}/a")),
        (embedded(f"{URI_HERE}/a"), {}, text(f"file://{THERE}/a:\nx = 1")),
    ],
)
def test_prompts(block, capabilities, sent):
    params = inward("session/prompt", {"sessionId": "s", "prompt": [block]}, capabilities)
    assert params == {"sessionId": "s", "prompt": [sent]}
    schema.PromptRequest.model_validate(params)


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        ("providers/set", {}, "not passed"),
        ("mcp/message", {}, "not passed"),
        ("session/new", None, "lacks a valid `cwd`"),
        ("session/new", {"cwd": f"{HERE}/.."}, "is outside"),
        ("session/prompt", {"sessionId": "s", "prompt": [3]}, "no known kind"),
        ("session/prompt", {"sessionId": "s", "prompt": [{"type": "audio"}]}, "takes no audio"),
    ],
)
def test_refused_requests_name_the_cause(method, params, cause):
    with pytest.raises(messages.RpcError, match=cause):
        inward(method, params)


@pytest.mark.parametrize(
    ("update", "shown"),
    [
        (
            call(locations=[{"path": f"{THERE}/a", "line": 2}, {"path": "b"}]),
            call(locations=[{"path": f"{HERE}/a", "line": 2}, {"path": f"{HERE}/src/b"}]),
        ),
        (
            call(locations=[{"path": p} for p in ("/etc/passwd", f"{THERE}/../x", f"{HERE}/a")]),
            call(locations=[]),
        ),
        (call(content=[diff(f"{THERE}/a")]), call(content=[diff(f"{HERE}/a")])),
        (
            call(content=[diff("/tmp/a"), {"type": "terminal", "terminalId": "1"}]),
            call(
                content=[
                    {"type": "content", "content": text("Edit of /tmp/a, in the sandbox only")}
                ]
            ),
        ),
        (call(rawInput={"path": "/x"}, _meta={"run": "x"}), call(rawInput={"path": "/x"})),
        (chunk(link(f"file://{THERE}/a#L1")), chunk(link(f"{URI_HERE}/a#L1"))),
        (chunk(link(f"file://{THERE}/%2e%2e/x")), chunk(link(f"sandbox:{THERE}/../x"))),
        (chunk(link("zed://file/etc")), chunk(link("sandbox:zed%3A//file/etc"))),
        (chunk(embedded("file:///etc/hosts")), chunk(embedded("sandbox:/etc/hosts"))),
    ],
)
def test_updates(update, shown):
    assert translation.outward(update, PATHS) == shown
    schema.SessionNotification.model_validate({"sessionId": "s", "update": shown})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([THERE, HERE, "/", "//", "..", ".", "a", "\0", "\ud800", "2"])))
def test_a_sandboxs_path_never_maps_outside_the_project(pieces):
    local = PATHS.outward("".join(pieces))
    assert local is None or (f"{local}/".startswith(f"{HERE}/") and ".." not in local.split("/"))


def test_links_keep_the_editors_spelling_and_lead_nowhere_else(tmp_path):
    (root := tmp_path / "jar").mkdir()
    (alias := tmp_path / "alias").symlink_to(root)
    os.symlink(tmp_path, root / "out")
    paths = Paths(spelling_of(root, alias / "src"), THERE, THERE)
    assert paths.outward(f"{THERE}/a") == f"{alias}/a"
    assert paths.inward(f"{root}/a") == paths.inward(f"{alias}/a") == f"{THERE}/a"
    assert paths.outward(f"{THERE}/out/key") is None


def test_text_survives_the_framing():
    message = {"jsonrpc": "2.0", "id": 1, "result": {"text": "é\n\ud83d"}}
    assert messages.decode(messages.encode(message)) == message


@pytest.mark.parametrize(
    ("arguments", "prefixed"),
    [("--mode acp", True), ("--yolo --mode=acp", True), ("exec w -- x --mode", False), ("", False)],
)
def test_kimchis_arguments_select_the_bridge(arguments, prefixed):
    assert as_subcommand(arguments.split()) == ["acp"] * prefixed + arguments.split()
