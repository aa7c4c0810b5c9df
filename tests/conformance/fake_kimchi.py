"""Plays `kimchi` in a sandbox, and writes down how it was started and what it found.

With `--mode acp` it is the scripted ACP agent. Otherwise it stops where the real one would ask a
question, or says `kimchi is ready` and takes a line at a time: `size`, `work`, `rest`, `quit`.
"""

import contextlib
import hashlib
import json
import os
import runpy
import socket
import sys
import threading
import time
import uuid
from pathlib import Path

CONFIG = Path.home() / ".config/kimchi/config.json"
listeners = []
working, followed = threading.Event(), threading.Event()


def write_down(history):
    facts = {"argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ), "config": {}}
    if CONFIG.exists():
        facts |= {"config": json.loads(CONFIG.read_text()), "mode": CONFIG.stat().st_mode & 0o777}
    if history:
        header, _, rest = history.read_bytes().partition(b"\n")
        facts |= {"header": json.loads(header), "rest": hashlib.sha256(rest).hexdigest()}
    (Path.home() / f"started-in-{Path.cwd().name}.json").write_text(json.dumps(facts))
    return facts


def serve_feed(conversation):
    os.makedirs("/tmp/kimchi", exist_ok=True)
    feed = socket.socket(socket.AF_UNIX)
    feed.bind(f"/tmp/kimchi/{conversation}.sock")
    feed.listen()
    while True:
        listeners.append(feed.accept()[0])
        followed.set()


def spin():
    while working.wait():
        print(".", end="", flush=True)
        time.sleep(0.2)


def record(history, role, event):
    if history:
        with history.open("a") as file:
            entry = {"type": "message", "id": uuid.uuid4().hex[:8], "message": {"role": role}}
            print(json.dumps(entry), file=file)
    for listener in listeners:
        with contextlib.suppress(OSError):
            listener.sendall(json.dumps({"type": event}).encode() + b"\n")


def converse(history, facts):
    header = facts.get("header", {"id": uuid.uuid4(), "cwd": os.getcwd()})
    if facts["config"].get("migrationState") != "done" or "skillPaths" not in facts["config"]:
        sys.exit("the setup wizard opens")
    if Path(header["cwd"]) != Path.cwd():
        sys.exit("continue in the current directory?")
    threading.Thread(target=serve_feed, args=[header["id"]], daemon=True).start()
    threading.Thread(target=spin, daemon=True).start()
    print("kimchi is ready")
    while (line := input()) != "quit":
        if line == "size":
            print("size is {}x{}".format(*os.get_terminal_size()))
        elif line == "work":
            followed.wait()  # nobody types as soon as a test does
            record(history, "user", "agent_start")
            working.set()
        elif line == "rest":
            working.clear()
            record(history, "assistant", "agent_end")
        else:
            print(f"heard {line!r}")


def main(arguments):
    history = (
        Path(arguments[arguments.index("--session") + 1]) if "--session" in arguments else None
    )
    if arguments == ["--version"]:
        print("1.1.37")
    elif "acp" in arguments:
        write_down(None)
        runpy.run_path(Path(__file__).resolve().parents[1] / "share/acp_agent.py")["main"]()
    else:
        converse(history, write_down(history))


if __name__ == "__main__":
    main(sys.argv[1:])
