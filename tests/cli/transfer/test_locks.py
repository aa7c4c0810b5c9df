import pytest

from onggi.errors import OnggiError
from onggi.transfer.locks import exclusive, taking_turns
from onggi.ui.reporter import CallbackReporter, reporting_to


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "onggi"))
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


def test_a_wait_with_a_limit_is_announced_once_and_ends(tree):
    said = []
    with (
        exclusive(tree),
        reporting_to(CallbackReporter(said.append)),
        taking_turns(2),
        pytest.raises(OnggiError, match="under way"),
        exclusive(tree),
    ):
        pass
    assert said == [f"Waiting for another teleport, sync or pull in {tree}."]


def test_a_waiting_transfer_goes_on_when_the_other_ends(tree):
    other, steps = exclusive(tree), []

    def end_other(_):
        steps.append("the other ends")
        other.__exit__(None, None, None)

    other.__enter__()
    with reporting_to(CallbackReporter(end_other)), taking_turns(), exclusive(tree):
        steps.append("this one runs")
    assert steps == ["the other ends", "this one runs"]
