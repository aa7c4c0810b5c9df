from hypothesis import given
from hypothesis import strategies as st

from onggi_worker.sessions.queries import WholeSequences, without_queries
from tests.common.screen.test_reattach import PIECES, fed, look

QUERIES = [
    *(f"\x1b[{each}" for each in ("c", ">c", "=c", "5n", "6n", ">q", "?u", "?2026$p", "18t")),
    *("\x1b]11;?\a", "\x1b]10;?\x1b\\", "\x1b]4;1;?;2;?\a", "\x1bP$qm\x1b\\"),
]


def answers(output):
    screen, replies = fed(""), []
    screen.answer_queries(replies.append)
    screen.feed(output)
    return screen, replies


@given(st.lists(st.sampled_from(QUERIES) | st.sampled_from(PIECES)), st.integers(1, 20))
def test_viewers_get_the_same_screen_and_no_query_however_reads_are_cut(pieces, size):
    output, sequences = "".join(pieces).encode(), WholeSequences()
    reads = (output[start : start + size] for start in range(0, len(output), size))
    screen, replies = answers(b"".join(without_queries(sequences.take(each)) for each in reads))
    assert replies == []
    assert look(screen) == look(fed(output))


def test_these_queries_would_be_answered():
    assert [query for query in QUERIES if not answers(query.encode())[1]] == []


def test_a_clipboard_read_is_dropped_and_a_copy_is_not():
    assert b"52" not in without_queries(b"\x1b]52;c;?\a")
    assert without_queries(b"\x1b]52;c;aGk=\a") == b"\x1b]52;c;aGk=\a"


def test_a_sequence_with_no_end_is_not_held_for_ever():
    sequences = WholeSequences()
    assert sequences.take(b"a\x1b]0;") == b"a"
    assert sequences.take(b"t" * 5000) == b"\x1b]0;" + b"t" * 5000
