"""The real Claude Code, Codex and OpenCode, and a mock model that speaks the API of each.

Each is one native program, installed once from its makers' npm package into the user's cache.
"""

import fcntl
import functools
import json
import os
import platform
import subprocess
from pathlib import Path

from tests.support.mocks import HttpMock

KEY = "made-up-key-0123456789-0123456789"
VERSIONS = {"claude": "2.1.358", "codex": "0.177.4", "opencode": "1.19.5"}
_PACKAGES = {
    "claude": ("@anthropic-ai/claude-code-linux-{cpu}@{version}", "@anthropic-ai/*/claude"),
    "codex": ("@openai/codex@{version}-linux-{cpu}", "@openai/codex/vendor/*/bin/codex"),
    "opencode": ("opencode-linux-{cpu}@{version}", "opencode-linux-*/bin/opencode"),
}


@functools.cache
def installed(name):
    """The folder that holds the program `name`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onggi"
    folder = cache / f"{name}-{VERSIONS[name]}"
    folder.mkdir(parents=True, exist_ok=True)
    package, program = _PACKAGES[name]
    cpu = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-save"]
            wanted = package.format(cpu=cpu, version=VERSIONS[name])
            subprocess.run(["npm", "install", *options, wanted], check=True)
            (folder / "done").touch()
    (found,) = (folder / "node_modules").glob(program)
    return found.parent


def send_to(laptop, workspace, name):
    """Put the program on a workspace's PATH, with the helpers that its package keeps beside it."""
    folder = installed(name)
    top = folder.parent if folder.name == "bin" else folder
    script = (
        f"mkdir -p ~/.local/bin ~/.local/share/{name} && tar -xC ~/.local/share/{name} && "
        f"ln -s ~/.local/share/{name}/{folder.relative_to(top)}/{name} ~/.local/bin"
    )
    packing = ["tar", "-cC", top, "--exclude=voice", "."]
    with (
        subprocess.Popen(packing, stdout=subprocess.PIPE) as tar,
        laptop.start("exec", workspace, "--", "bash", "-c", script, stdin=tar.stdout) as process,
    ):
        _, errors = process.communicate()
    assert process.returncode == 0, errors


def user_settings(url):
    """What a user of each agent has at home, by path, if their model is at `url`."""
    provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}}
    return {
        ".claude/settings.json": json.dumps(
            {"env": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}}
        ),
        ".codex/config.toml": f'model = "mock"\nopenai_base_url = "{url}/v1"\n',
        ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY}),
        ".config/opencode/opencode.json": json.dumps(
            {"model": "anthropic/claude-sonnet-4-5", "provider": provider, "permission": "ask"}
        ),
    }


class NumberingModel(HttpMock):
    """Anthropic's Messages and OpenAI's Responses. It answers `Answer 1.`, `Answer 2.` and so on.

    Requests without tools, such as for a title, are answered but not numbered or kept in `turns`.
    A script put in `scripts` is run through the agent's shell tool before the next answer.
    """

    def __init__(self, network, name, **options):
        self.turns, self.scripts = [], []
        super().__init__(network, name, **options)

    def respond(self, request):
        route = request.path.partition("?")[0]
        events = {"/v1/messages": _messages, "/v1/responses": _responses}.get(route)
        if not events or not request.body:
            return 404, {}, b"{}"
        if KEY not in f"{request.headers['Authorization']} {request.headers['X-Api-Key']}":
            return 401, {}, b"{}"
        asked, text, script = json.loads(request.body), "A title", None
        if asked.get("tools") and self.scripts:
            script = self.scripts.pop()
        elif asked.get("tools"):
            self.turns.append(json.dumps(asked.get("messages") or asked["input"]))
            text = f"Answer {len(self.turns)}."
        stream = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
            for kind, fields in events(len(self.requests), asked, text, script)
        )
        return 200, {"Content-Type": "text/event-stream"}, stream.encode()


def _messages(serial, asked, text, script):
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant"}
    message["model"] = asked["model"]
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if script:
        (name,) = (each["name"] for each in asked["tools"] if each["name"].lower() == "bash")
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": name, "input": {}}
        arguments = json.dumps({"command": script, "description": "Run it"})
        delta = {"type": "input_json_delta", "partial_json": arguments}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield (
        "message_delta",
        {"delta": {"stop_reason": "tool_use" if script else "end_turn"}, "usage": usage},
    )
    yield "message_stop", {}


def _responses(serial, asked, text, script):
    response = {"id": f"resp_{serial}", "model": asked["model"]}
    item = {"id": f"msg_{serial}", "type": "message", "role": "assistant"}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    item["content"] = [{"type": "output_text", "text": text}]
    if script:
        item = {"type": "function_call", "call_id": f"call_{serial}", "name": "exec_command"}
        item["arguments"] = json.dumps({"cmd": script})
    yield "response.created", {"response": response}
    yield "response.output_item.done", {"output_index": 0, "item": item}
    yield "response.completed", {"response": response | {"usage": usage}}
