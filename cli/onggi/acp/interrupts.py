"""Turns the first ending signal into KeyboardInterrupt, and lets no later one cut clean-up short.

Python drops an exception that is raised in a finalizer. An interrupt that meets that fate is
raised again by an alarm.
"""

import signal
import sys

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM)
_AGAIN_SECONDS = 0.1


def interrupt_once() -> None:
    armed = True

    def interrupt(*_: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def dropped(what: "sys.UnraisableHookArgs") -> None:
        nonlocal armed
        if what.exc_type is KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, _AGAIN_SECONDS, _AGAIN_SECONDS)
            armed = True  # Last, since one raised in here would be dropped too.
        else:
            sys.__unraisablehook__(what)

    sys.unraisablehook = dropped
    for number in _SIGNALS:
        signal.signal(number, interrupt)
