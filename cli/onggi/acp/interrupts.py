"""Turns the first terminating signal into KeyboardInterrupt, and ignores later ones.

Clean-up is therefore never cut short. Python discards an exception that is raised in a finalizer,
so an interrupt that is lost in that way is raised again by an alarm.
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
            armed = True  # This comes last, as an interrupt raised in this hook would be lost too.
        else:
            sys.__unraisablehook__(what)

    sys.unraisablehook = dropped
    for number in _SIGNALS:
        signal.signal(number, interrupt)
