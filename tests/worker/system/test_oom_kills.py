from types import SimpleNamespace

import pytest

from onggi_worker.system import oom_kills


@pytest.mark.parametrize(
    "layout", ["oom 7\noom_kill {}\noom_group_kill 0\n", "oom_kill_disable 0\noom_kill {}\n"]
)
def test_a_kill_explains_one_session_that_was_running_and_ends_soon(tmp_path, monkeypatch, layout):
    counter, clock = tmp_path / "counter", SimpleNamespace(time=lambda: now)
    monkeypatch.setattr(oom_kills, "time", clock)
    counter.write_text(layout.format(3))
    kills, now = oom_kills.OomKills([tmp_path / "absent", counter]), 100
    assert not kills.claim(started_at=0)

    counter.write_text(layout.format(4))
    assert [kills.claim(started_at=0), kills.claim(started_at=0)] == [True, False]

    counter.write_text(layout.format(5))
    kills.sample()
    now = 102
    assert not kills.claim(started_at=101)
    now = 200
    assert not kills.claim(started_at=0)
