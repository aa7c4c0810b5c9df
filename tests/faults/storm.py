"""Faults, one after another and sometimes two at once, while users go on working.

The seed fixes the order and the lengths of the faults, and each user's dice. It cannot fix how
they interleave, so a seed repeats a run's kind and not its every step.
"""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from tests.faults import checks
from tests.faults.ledger import Ledger
from tests.faults.rig import RefusedError
from tests.faults.sites import SIDEKICK, WORKER
from tests.faults.users import WEIGHTS, User
from tests.support.waiting import eventually

_USERS = 3
_SECONDS = (0.5, 2.5)
_LONGEST_LULL = 4
_TOGETHER = 0.2
# What a further user does during a fault, so that it never passes unnoticed.
_PROVOCATIONS = {
    "kill controller": "fork",
    "cut database": "create",
    "cut S3": "archive",
    "cut Kubernetes API": "hibernate",
    "fill disk": "write",
}


class Storm:
    def __init__(self, rig, seed):
        self._rig, self._random, self.ledger = rig, Random(seed), Ledger()
        self._over = threading.Event()
        self.faults = {
            "kill controller": self._kill_controller,
            "kill worker": partial(self._kill, {WORKER}),
            "kill sidekick": partial(self._kill, {SIDEKICK, f"{SIDEKICK}.pod"}),
            "kill sandbox": partial(self._kill, {WORKER}, whole=True),
            "fill disk": rig.site.disk.full,
        } | {f"cut {name}": partial(self._cut, name) for name in rig.relays}

    def user(self):
        return User(self._rig, self.ledger, Random(self._random.random()))

    def run(self, seconds):
        """Every fault at least once, and more of them until the time is up."""
        with ThreadPoolExecutor(32) as self._threads:
            for kind in ("create", "write"):
                begun = [self._threads.submit(self.user().act, kind) for _ in range(_USERS)]
                assert all(each.result() for each in begun), f"{kind} fails without any fault"
            self._work = [self._threads.submit(self._keep, self.user().act) for _ in range(_USERS)]
            self._work.append(self._threads.submit(self._keep, self._watch_quota))
            try:
                self._rage(time.monotonic() + seconds)
            finally:
                self._over.set()
            for each in self._work:
                each.result()

    def catch_up(self):
        """Do what no user has got through, so that even the shortest run covers every operation."""
        user = self.user()
        for kind in WEIGHTS:
            while not self.ledger.acknowledged[kind]:
                if not user.act(kind):
                    user.act(self._random.choice(["create", "hibernate", "snapshot", "delete"]))

    def _keep(self, step):
        while not self._over.is_set():
            step()

    def _watch_quota(self):
        with contextlib.suppress(RefusedError):
            self.ledger.overdrawn += checks.over_quota(self._rig.usage())
        self._over.wait(0.5)

    def _rage(self, end):
        due = []
        while len(self.ledger.faults) < len(self.faults) or time.monotonic() < end:
            due = due or self._random.sample(list(self.faults), len(self.faults))
            chosen = [due.pop()]
            # Only a fault that lasts is overlaid, and a server cannot start without its database.
            together = self._random.random() < _TOGETHER
            if together and due and not any("kill" in each for each in (*chosen, due[-1])):
                chosen.append(due.pop())
            with contextlib.ExitStack() as faults:
                for name in chosen:
                    self._provoke(_PROVOCATIONS.get(name))
                    self._rig.note(f"FAULT {name}")
                    faults.enter_context(self.faults[name]())
                    self.ledger.faults[name] += 1
                time.sleep(self._random.uniform(*_SECONDS))
            self._rig.note("MENDED")
            self._lull()

    def _lull(self):
        """Until users get somewhere, so that a slow machine has work under way to break too."""
        before, end = self.ledger.progress(), time.monotonic() + _LONGEST_LULL
        eventually(lambda: self.ledger.progress() > before + 1 or time.monotonic() > end)

    def _provoke(self, kind):
        if kind:
            self._work.append(self._threads.submit(self.user().act, kind))

    @contextlib.contextmanager
    def _kill_controller(self):
        self._rig.kill_server()
        yield
        self._rig.start_server()

    @contextlib.contextmanager
    def _kill(self, modules, whole=False):
        dice, site = Random(self._random.random()), self._rig.site

        def strike():
            if victims := [each for each in site.processes() if each.module in modules]:
                victim = dice.choice(victims)
                return site.kill_sandbox(victim.sandbox) if whole else victim.kill()
            return time.sleep(0.5)  # until a user wakes one

        eventually(strike, 120)
        yield

    @contextlib.contextmanager
    def _cut(self, name):
        relay, user = self._rig.relays[name], self.user()
        before = relay.broken
        with relay.cut():
            yield
            # A cut that nothing ran into shows nothing.
            for _ in range(60):
                if relay.broken > before:
                    return
                self._work.append(self._threads.submit(user.act, "snapshot"))
                time.sleep(1)
            raise AssertionError(f"nothing noticed that the {name} was cut")
