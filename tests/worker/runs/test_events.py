"""From an agent's bytes to a run's log."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_common.agents.builtin.claude.reader import ClaudeReader
from onggi_common.agents.builtin.codex.reader import CodexReader
from onggi_common.agents.builtin.kajicode.reader import KajiCodeReader
from onggi_common.agents.builtin.opencode.reader import OpenCodeReader
from onggi_common.agents.builtin.pi.reader import PiReader
from onggi_common.agents.interface import Conversation, Place
from onggi_common.agents.registry import adapter
from onggi_worker.runs import log, output_parser

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def pi_reply(reason, **more):
    usage = {"input": 100, "output": 10, "cacheRead": 5000, "cacheWrite": 1, "totalTokens": 5111}
    content = [{"type": "text", "text": "é"}] * (reason == "stop")
    return {"role": "assistant", "stopReason": reason, "usage": usage, "content": content} | more


def claude_block(**block):
    usage = {"input_tokens": 100, "output_tokens": 1}
    message = {"id": "m", "usage": usage, "content": [block]}
    return {"type": "assistant", "session_id": "c1", "message": message}


# Each says "é" and runs `ls` in conversation c1. Then its tokens, and an ending that is a failure.
TURNS = {
    PiReader: (
        [
            {"type": "session", "id": "c1"},
            {"type": "message_end", "message": pi_reply("error", usage={}, errorMessage="retry")},
            {"type": "tool_execution_start", "toolName": "bash", "args": {"command": "ls"}},
            {"type": "turn_end", "message": pi_reply("stop")},
            {"type": "message_end", "message": pi_reply("stop")},
        ],
        111,
        {"type": "message_end", "message": pi_reply("error", errorMessage="401")},
    ),
    KajiCodeReader: (
        [
            {"type": "run_start", "sessionId": "c1"},
            {"type": "tool_call", "name": "bash", "args": {"command": "ls"}},
            {"type": "text", "delta": "é"},
            {"type": "usage", "promptTokens": 12, "completionTokens": 8, "totalTokens": 20},
            {"type": "final", "text": "é"},
            {"type": "run_end", "status": "success"},
        ],
        20,
        {"type": "error", "message": "401"},
    ),
    ClaudeReader: (
        [
            claude_block(type="text", text="é"),
            claude_block(type="tool_use", name="Bash", input={"command": "ls"}),
            {"type": "result", "subtype": "success", "usage": {"input_tokens": 110}},
        ],
        110,
        {"type": "result", "subtype": "success", "is_error": True, "result": "401"},
    ),
    CodexReader: (
        [
            {"type": "thread.started", "thread_id": "c1"},
            {"type": "error", "message": "retry"},
            {"type": "item.started", "item": {"type": "command_execution", "command": "ls"}},
            {"type": "item.completed", "item": {"type": "command_execution", "command": "ls"}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": "é"}},
            {"type": "turn.completed", "usage": {"input_tokens": 90, "cached_input_tokens": 40}},
        ],
        50,
        {"type": "turn.failed", "error": {"message": "401"}},
    ),
    OpenCodeReader: (
        [
            {"type": "tool_use", "sessionID": "c1", "part": {"state": {"input": {"cmd": "ls"}}}},
            {"type": "step_finish", "part": {"reason": "tool-calls", "tokens": {"input": 5}}},
            {"type": "text", "part": {"text": "é"}},
            {"type": "step_finish", "part": {"reason": "stop", "tokens": {"cache": {"write": 2}}}},
        ],
        7,
        {"type": "error", "error": {"name": "APIError", "data": {"message": "401"}}},
    ),
}
each_reader = pytest.mark.parametrize("kind", TURNS)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
junk = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.just("type"), scalars)


def heard(reader, records, size=2**16):
    content = "\r\n".join(json.dumps(each, ensure_ascii=False) for each in records).encode()
    parser = output_parser.OutputParser(reader)
    chunks = (content[start : start + size] for start in range(0, len(content), size))
    return [
        *(event for chunk in chunks for event in parser.feed("stdout", chunk)),
        *parser.finish(),
    ]


@each_reader
@seeded
@given(size=st.integers(1, 200))
def test_a_turn_reads_the_same_however_its_bytes_arrive(kind, size):
    records, tokens, _ = TURNS[kind]
    found = heard(reader := kind(), records, size)
    assert [each["text"] for each in found if each["type"] == "message"] == ["é"]
    assert [each["summary"] for each in found if each["type"] == "tool"] == ["ls"]
    assert (reader.conversation, reader.tokens) == ("c1", tokens)
    assert (reader.finished, reader.error) == (True, None)


@each_reader
def test_a_turn_that_is_cut_short_or_refused_is_no_success(kind):
    records, _, failure = TURNS[kind]
    heard(reader := kind(), records[:-1])
    assert reader.error or not reader.finished
    heard(reader := kind(), [*records[:-1], failure])
    assert reader.error == "401"


def test_claude_names_the_cause_of_a_turn_that_has_no_result():
    ending = {"type": "result", "subtype": "error_during_execution", "is_error": True}
    heard(reader := ClaudeReader(), [ending | {"errors": ["No conversation found"]}])
    assert reader.error == "No conversation found"


def damaged(value):
    if isinstance(value, dict):
        intact = st.fixed_dictionaries({name: damaged(each) for name, each in value.items()})
    elif isinstance(value, list):
        intact = st.tuples(*map(damaged, value))
    else:
        intact = st.just(value)
    return st.integers(0, 5).flatmap(lambda die: junk if die == 5 else intact)


@each_reader
@seeded
@given(data=st.data())
def test_events_of_any_shape_give_text_and_whole_tokens(kind, data):
    records, _, failure = TURNS[kind]
    found = heard(reader := kind(), [data.draw(damaged(each)) for each in (*records, failure)])
    assert all(isinstance(value, str) for each in found for value in each.values())
    assert type(reader.tokens) is int
    assert reader.tokens >= 0


def test_an_endless_line_is_skipped_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(output_parser, "MAX_LINE_BYTES", 1000)
    found = heard(reader := PiReader(), ["x" * 5000, {"type": "session", "id": "c1"}], 100)
    assert ([each["type"] for each in found], reader.conversation) == (["error"], "c1")


def test_a_full_log_says_so_and_still_takes_turns_and_the_status(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MAX_BYTES", 50_000)
    (events_log := log.Log(tmp_path)).create()
    for _ in range(10):
        events_log.append(1, {"type": "message", "text": "\0\ud800" + "x" * 10**5})
    with (tmp_path / "events.jsonl").open("a") as file:
        file.write('{"half": "of a line')
    events_log.append(1, {"type": "status", "status": "complete"})
    found = events_log.read(0)
    assert [each["type"] for each in found] == ["message"] * 4 + ["error", "status"]
    assert len(found[0]["text"].encode()) < 16_010
    assert (events_log.read(5), events_log.read(99)) == (found[5:], [])


def test_codex_counts_mid_turn_and_leaves_out_earlier_turns(tmp_path):
    def save(tokens):
        payload = {"type": "token_count", "info": {"total_token_usage": {"input_tokens": tokens}}}
        with rollout.open("a") as file:
            print(json.dumps({"type": "event_msg", "payload": payload}), file=file)

    rollout = tmp_path / ".codex/sessions/2026/01/01/rollout-0-c1.jsonl"
    rollout.parent.mkdir(parents=True)
    save(1000)
    place, conversation = Place(tmp_path, tmp_path), Conversation("c1", "", 0)
    reader = adapter("codex").headless(place, conversation, "Go.", yolo=False).reader
    save(1200)
    heard(reader, TURNS[CodexReader][0][:3])
    assert reader.tokens == 200
    heard(reader, [{"type": "turn.completed", "usage": {"input_tokens": 1500}}])
    assert reader.tokens == 500


@pytest.mark.parametrize(
    ("code", "output", "blocked"),
    [
        *((3, "2 tests failed", 0), (129, "usage: git diff", 0), (141, "line 1", 0)),
        *((None, "", 1), (137, "", 1), (1, "bwrap: No permissions", 1)),
    ],
)
def test_codex_tells_a_command_that_failed_from_one_that_was_refused_or_died(code, output, blocked):
    item = {"type": "command_execution", "status": "failed", "aggregated_output": output}
    reader = CodexReader()
    told = list(reader.read({"type": "item.completed", "item": item | {"exit_code": code}}))
    assert (reader.commands, reader.blocked, len(told)) == (1, blocked, blocked)
