"""Taking samples: contenders take turns, so that a change in the machine's load hits them alike."""

import contextlib
import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time


def interleaved(rounds, *contenders, warm_up=True):
    """Each contender is called with nothing and gives one sample. Gives a list for each."""
    samples = {contender: [] for contender in contenders}
    if warm_up:
        for contender in contenders:
            contender()
    for turn in range(rounds):
        for contender in reversed(contenders) if turn % 2 else contenders:
            samples[contender].append(contender())
    return list(samples.values())


def seconds(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


class Terminal(contextlib.AbstractContextManager):
    """A laptop's command on a pseudo-terminal of its own, which is hung up at the end."""

    def __init__(self, laptop, argv, cwd=None, cols=200, rows=50):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))
        command = ["setsid", "--ctty", *laptop.command(argv, cwd)]
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            command, env=laptop.env, stdin=slave, stdout=slave, stderr=slave
        )
        os.close(slave)

    def type(self, data):
        os.write(self.master, data)

    def wait_for(self, wanted, patience=300):
        """Reads until these bytes have come, and gives the seconds since the command began."""
        tail = b""
        while wanted not in tail:
            chunk = b""
            if select.select([self.master], [], [], patience)[0]:
                with contextlib.suppress(OSError):
                    chunk = os.read(self.master, 1 << 16)
            assert chunk, f"{wanted!r} never came; the output ended with {tail!r}"
            tail = tail[-2000:] + chunk
        return time.perf_counter() - self.began

    def __exit__(self, *failure):
        os.close(self.master)
        self.process.wait()
