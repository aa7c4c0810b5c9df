"""A scripted ACP agent that treats sessions as Kimchi's does. One file, standard library only.

Each line of a prompt is a step, and says its outcome in one `agent_message_chunk`:

    wait PATH         says `waiting`, then goes on once PATH exists or the turn is cancelled
    write PATH TEXT   writes the file, and says `wrote PATH`
    cwd               says the process's directory
    facts             says JSON: pid, argv, and the client's capabilities, cwd, servers and options
    tool PATH         sends a `tool_call` update with that location
    permission        asks, and says `permission: ` with the option chosen, or `cancelled`
    fs PATH           asks to read PATH, and says `fs: ` with the content, or `refused`
    terminal          asks for a terminal, and says `terminal: ` with its id, or `refused`
    huge COUNT        says that many `é`, in one line
    flood COUNT       sends that many updates of 1 kB, which are not kept for replay
    noise             prints a line that is not JSON
    stop REASON       ends the turn with that stop reason
    die               exits with status 3, after a word on stderr

Any other line is answered with `heard: LINE`. Conversations are kept in `~/.acp-agent`.
"""

import itertools
import json
import os
import queue
import sys
import threading
import uuid
from pathlib import Path

STORE = Path.home() / ".acp-agent"
OPTIONS = [
    {"optionId": "no", "name": "Reject", "kind": "reject_once"},
    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
]

printing = threading.Lock()
ids = itertools.count()
answers = {}
conversations = {}
client = {}


class RefusedError(Exception):
    pass


def emit(line):
    with printing:
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()


def send(**message):
    emit(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False))


def ask(method, **params):
    number = next(ids)
    answers[number] = queue.Queue()
    send(id=number, method=method, params=params)
    return answers[number].get().get("result")


def chunk(kind, text):
    return {"sessionUpdate": f"{kind}_message_chunk", "content": {"type": "text", "text": text}}


class Conversation:
    def __init__(self, name, cwd, history):
        self.name, self.cwd, self.history = name, cwd, history
        self.busy = False
        self.cancelled = threading.Event()
        self.options = {}
        conversations[name] = self

    def save(self):
        STORE.mkdir(exist_ok=True)
        (STORE / self.name).write_text(json.dumps({"cwd": self.cwd, "history": self.history}))

    def update(self, update):
        send(method="session/update", params={"sessionId": self.name, "update": update})

    def say(self, text):
        self.history.append(chunk("agent", text))
        self.save()
        self.update(self.history[-1])

    def turn(self, request, text):
        self.history.append(chunk("user", text))
        self.save()
        reason = None
        for line in text.splitlines():
            reason = "cancelled" if self.cancelled.is_set() else self.step(line)
            if reason:
                break
        self.busy = False
        send(id=request, result={"stopReason": reason or "end_turn"})

    def step(self, line):
        match line.split(" ", 2):
            case ["wait", path]:
                self.say("waiting")
                while not os.path.exists(path):
                    if self.cancelled.wait(0.02):
                        return "cancelled"
            case ["stop", reason]:
                return reason
            case ["die"]:
                print("the agent was told to die", file=sys.stderr, flush=True)
                os._exit(3)
            case ["noise"]:
                emit("this is not JSON")
            case ["flood", count]:
                for _ in range(int(count)):
                    self.update(chunk("agent", "x" * 1000))
            case ["tool", path]:
                call = {"toolCallId": "1", "title": "Read", "locations": [{"path": path}]}
                self.update({"sessionUpdate": "tool_call", **call})
            case words:
                self.say(self.report(words) or f"heard: {line}")
        return None

    def report(self, words):
        match words:
            case ["write", path, text]:
                Path(path).write_text(text)
                return f"wrote {path}"
            case ["cwd"]:
                return os.getcwd()
            case ["facts"]:
                own = {"pid": os.getpid(), "argv": sys.argv[1:], "options": self.options}
                return json.dumps(client | own | {"cwd": self.cwd})
            case ["huge", count]:
                return "é" * int(count)
            case ["permission"]:
                call = {"toolCallId": "1", "title": "Remove everything"}
                answer = ask(
                    "session/request_permission",
                    sessionId=self.name,
                    toolCall=call,
                    options=OPTIONS,
                )
                outcome = answer["outcome"] if answer else {"outcome": "refused"}
                return f"permission: {outcome.get('optionId', outcome['outcome'])}"
            case ["fs", path]:
                answer = ask("fs/read_text_file", sessionId=self.name, path=path)
                return f"fs: {answer['content'] if answer else 'refused'}"
            case ["terminal"]:
                answer = ask("terminal/create", sessionId=self.name, command="true")
                return f"terminal: {answer['terminalId'] if answer else 'refused'}"
        return None


def known(params):
    if params["sessionId"] not in conversations:
        raise RefusedError(-32602, "unknown session")
    return conversations[params["sessionId"]]


def idle(params):
    if (conversation := known(params)).busy:
        raise RefusedError(-32600, "the session has a turn in progress")
    return conversation


def load(params):
    name = params["sessionId"]
    if name not in conversations and (STORE / name).exists():
        saved = json.loads((STORE / name).read_text())
        if saved["cwd"] == params["cwd"]:
            Conversation(name, saved["cwd"], saved["history"])
    conversation = idle(params)
    for update in conversation.history:
        conversation.update(update)


def serve(request, method, params):
    """The result, or None if there is to be none now."""
    match method:
        case "initialize":
            client["capabilities"] = params.get("clientCapabilities")
            return {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
        case "session/new":
            client["mcpServers"] = params.get("mcpServers")
            conversation = Conversation(str(uuid.uuid4()), params["cwd"], [])
            conversation.save()
            return {"sessionId": conversation.name}
        case "session/load":
            load(params)
            return {}
        case "session/set_config_option":
            known(params).options[params["configId"]] = params["value"]
            return {"configOptions": []}
        case "session/prompt":
            conversation = idle(params)
            conversation.busy = True
            conversation.cancelled.clear()
            text = "\n".join(each.get("text") or each.get("uri", "") for each in params["prompt"])
            threading.Thread(target=conversation.turn, args=(request, text), daemon=True).start()
            return None
        case "session/cancel":
            known(params).cancelled.set()
            return None
    raise RefusedError(-32601, "Method not found")


def main():
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "method" not in message:
            answers[message["id"]].put(message)
            continue
        try:
            result = serve(message.get("id"), message["method"], message.get("params", {}))
            reply = None if result is None else {"result": result}
        except RefusedError as error:
            reply = {"error": {"code": error.args[0], "message": error.args[1]}}
        if reply and "id" in message:
            send(id=message["id"], **reply)
    os._exit(0)


if __name__ == "__main__":
    main()
