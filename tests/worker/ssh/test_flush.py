import threading

import pytest

from onggi.connection.ssh import exec_script
from onggi.transfer.pull.helper import PullHelper
from onggi_worker.ssh import flush


@pytest.mark.parametrize(
    "command",
    [
        "rsync --server -logDtpRze.LsfxCIvu --partial . /home/sandbox/project/",
        exec_script(PullHelper.argv("/home/sandbox/my project")),
    ],
)
def test_the_volume_is_flushed_after_a_plain_rsync_or_a_pull(monkeypatch, command):
    flushed = threading.Event()
    monkeypatch.setattr("onggi_common.home.flush.flush_file_system", lambda _: flushed.set())
    monkeypatch.setattr(flush, "DELAY_SECONDS", 0)
    flush.flush_after(command)
    assert flushed.wait(60)


@pytest.mark.parametrize("command", [None, "exec -- make"])
def test_other_commands_cause_no_flush(monkeypatch, command):
    monkeypatch.setattr(threading, "Timer", lambda *_: pytest.fail("a flush was planned"))
    flush.flush_after(command)
