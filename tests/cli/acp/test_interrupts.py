"""How a signal ends the bridge."""

import subprocess
import sys

PROGRAM = """
import signal, time
from onggi.acp.interrupts import interrupt_once

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

interrupt_once()
try:
    Finalized()
    time.sleep(60)
except KeyboardInterrupt:
    signal.raise_signal(signal.SIGTERM)
    print("cleaned up")
"""


def test_an_interrupt_that_a_finalizer_drops_comes_again_and_a_later_one_is_ignored():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "cleaned up\n", "")
