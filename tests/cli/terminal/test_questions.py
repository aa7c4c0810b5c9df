"""The viewer's question about a connection: what it shows, and what counts as an answer."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.templates.policy import inherited_policy
from onggi.terminal.bar import question_bar
from onggi.terminal.keys import split_key
from onggi.terminal.question import GAP_SECONDS, READING_SECONDS, Prompt, wording
from tests.cli.terminal.stage import Stage, input_until
from tests.support.asking import answer

F7 = b"\x1b[18~"


def showing(*entries):
    prompt = Prompt()
    prompt.set_waiting([*entries], 0)
    assert prompt.show(0) == entries[0]
    return prompt


def test_a_key_counts_only_for_a_question_that_has_stood_in_the_bar():
    assert showing("a").press(READING_SECONDS / 2) is None
    assert showing("a").press(READING_SECONDS) == "a"
    unpainted, covered = Prompt(), showing("a")
    unpainted.set_waiting(["a"], 0)
    covered.cover()
    assert unpainted.press(9) is covered.press(9) is None


def test_a_held_or_doubled_key_does_not_answer_the_next_question():
    prompt, answers = showing("a", "b"), []
    for tick in range(10, 200):
        answers.append(prompt.press(tick * READING_SECONDS / 10))
        prompt.show(tick * READING_SECONDS / 10)
    assert [each for each in answers if each] == ["a"]
    assert prompt.press(30 * READING_SECONDS) == "b"


def test_a_question_cannot_be_swapped_under_a_key():
    prompt = showing("good")
    prompt.set_waiting(["evil", "good"], 5)
    assert prompt.show(5) == "good"
    prompt.set_waiting(["evil"], 10)
    assert prompt.show(12) is prompt.press(12) is None
    assert prompt.wants_keys(12)
    assert prompt.show(10 + GAP_SECONDS) == "evil"
    assert not prompt.is_armed(10 + GAP_SECONDS + READING_SECONDS / 2)


@given(
    st.lists(st.text("ab-", min_size=1, max_size=63), min_size=1, max_size=6),
    st.integers(10, 200),
    st.booleans(),
)
def test_the_end_of_a_host_is_always_shown_in_whole_labels(labels, cols, can_add):
    entry = ".".join(labels) + ":443"
    if not (words := wording(entry, cols, can_add=can_add)):
        assert len(".".join(labels[-3:])) + 40 > cols
        return
    assert words[0] in question_bar(*words, cols)
    shown = words[0].removeprefix("Allow ").removesuffix("?")
    assert shown == entry or (shown[0] == "…" and entry.endswith(shown[1:]))
    assert shown == entry or shown.count(".") >= 3


def test_a_usual_host_fits_whole_in_80_columns():
    text, keys = wording("objects.githubusercontent.com:443", 80, can_add=True)
    assert (text, keys) == ("Allow objects.githubusercontent.com:443?", "F7 yes · F8 add · F9 no")


@pytest.mark.parametrize(("sent", "pressed"), [(F7, True), (b"\x1b[18;1:3~", False)])
def test_the_release_of_an_answer_key_is_no_press(sent, pressed):
    assert split_key(sent)[0] == ("F7", pressed)


def test_typing_and_pasting_go_to_the_program_and_answer_nothing(tmp_path):
    with contextlib.closing(Stage(tmp_path)) as stage:
        terminal, questions = stage.attach(), stage.question_sockets.get(timeout=60)
        stage.tmux.send(F7)
        assert input_until(terminal, F7) == F7
        questions.send(json.dumps({"type": "questions", "questions": [{"entry": "a.test:443"}]}))
        stage.tmux.wait_for("F7 for this workspace · F9 refuse")
        stage.tmux.send(b"yYan1\x19\r")
        stage.tmux.paste(F7 + b"end")
        assert input_until(terminal, b"end").startswith(b"yYan1\x19\r")
        assert not (tmp_path / "allowed").exists()
        answer(stage.tmux, "a.test:443")
        stage.tmux.wait_for("allowed a.test:443")
        stage.tmux.send(b"!")
        assert input_until(terminal, b"!") == b"!"
        assert (tmp_path / "allowed").read_text() == "a.test:443\n"


def test_adding_to_a_new_template_starts_from_the_policy_that_applied():
    parts = [("a", "allow", "operator"), ("b", "deny", "operator"), ("c", "allow", "grant")]
    parts.append(("d", "internal", "operator"))
    rules = [dict(zip(("entry", "effect", "source"), part, strict=True)) for part in parts]
    egress = {"denyByDefault": True, "source": "operator", "rules": rules}
    assert inherited_policy(egress) == {"denyByDefault": True, "allowed": ["a"], "denied": ["b"]}
    assert inherited_policy(egress | {"source": "template"}) is None
