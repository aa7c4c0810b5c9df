"""Conversations on disk, as Pi, Kimchi, KajiCode and a described agent write them."""

import json
import os

import pytest

from onggi_common.agents.interface import Place

ID, OTHER_ID = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
DESCRIPTION = {
    "command": ["scribe"],
    "conversations": "~/.scribe/chat-{id}.jsonl",
    "cwd_field": "dir",
    "id_field": "chat",
    "resume": ["--open", "{path}"],
    "prompt": ["--say={prompt}"],
}
FOLDERS = {"pi": ".pi/agent", "kimchi": ".config/kimchi/harness"}


def place_in(root, **env):
    (root / "my é.project").mkdir(parents=True, exist_ok=True)
    return Place(root, root / "my é.project", env)


def save(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def file_of(agent, place, id=ID):
    if agent.name == "scribe":
        return place.home / f".scribe/chat-{id}.jsonl"
    if agent.name == "kajicode":
        return place.home / f".local/share/kajicode/sessions/{id}/events.jsonl"
    encoded = str(place.cwd)[1:].replace("/", "-")
    folder = place.home / FOLDERS[agent.name] / f"sessions/--{encoded}--"
    return next(folder.glob(f"*_{id}.jsonl"), folder / f"2026_{id}.jsonl")


def entry(path, **fields):
    before = read(path)
    parent = before[-1]["id"] if len(before) > 1 else None
    save(path, {"id": os.urandom(4).hex(), "parentId": parent} | fields)


def event(path, type, **payload):
    number = len(read(path)) + 1
    save(path, {"id": f"{ID}:{number}", "sequence": number, "type": type, "payload": payload})


def say(agent, place, *texts, id=ID, **details):
    """The user and the assistant take turns."""
    path, cwd = file_of(agent, place, id), str(place.cwd)
    if agent.name == "kajicode" and not path.exists():
        save(path.with_name("metadata.json"), {"sessionId": id, "cwd": cwd, "title": texts[0]})
        save(path)
    elif agent.name in FOLDERS and not path.exists():
        save(path, {"type": "session", "version": 3, "id": id, "cwd": cwd})
    for index, text in enumerate(texts):
        message = {"role": "assistant" if index % 2 else "user", "content": text}
        if agent.name == "scribe":
            save(path, message | {"dir": cwd, "chat": id})
        elif agent.name == "kajicode":
            event(path, "message", **message)
        else:
            model = {"provider": "mine", "model": "m", "stopReason": "stop"} | details
            entry(path, type="message", message=message | model)
    return path


def extends(agent, longer, shorter):
    """Whether the first has every message of the second, and more."""
    ours, theirs = agent.messages(longer), agent.messages(shorter)
    return len(ours) > len(theirs) and ours[: len(theirs)] == theirs


@pytest.fixture(name="home")
def home_fixture(tmp_path):
    return place_in(tmp_path / "laptop")


@pytest.fixture(name="away")
def away_fixture(tmp_path):
    return place_in(tmp_path / "sandbox")
