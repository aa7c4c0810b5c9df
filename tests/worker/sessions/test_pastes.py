import pytest

from onggi_worker.sessions.pastes import Pastes
from tests.worker.keeper_harness import Sandbox

START, END = b"\x1b[200~", b"\x1b[201~"


@pytest.mark.parametrize("frame", [1, 4, 100])
@pytest.mark.parametrize(
    ("typed", "closing"),
    [
        (b"keys\x1b", b""),
        (START + b"text" + END + b"more", b""),
        (START + b"one" + END + START + b"two", END),
        (START + b"text" + END[:3], END[3:]),
    ],
)
def test_only_what_is_missing_is_added(typed, closing, frame):
    pastes = Pastes()
    for start in range(0, len(typed), frame):
        pastes.follow(typed[start : start + frame])
    assert pastes.closing() == closing


def test_a_viewer_that_leaves_in_mid_paste_has_it_closed(network, tmp_path):
    sandbox = Sandbox(tmp_path, network)
    try:
        sandbox.create("paste", "stty raw -echo; echo ready; cat -v")
        leaving, staying = sandbox.attach("paste"), sandbox.attach("paste")
        staying.until("ready")
        leaving.send(START + b"half")
        assert "201~" not in staying.until("half")
        leaving.close()
        staying.until("^[[200~half^[[201~")
    finally:
        sandbox.close()
