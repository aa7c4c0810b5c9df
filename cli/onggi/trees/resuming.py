"""Carries a teleport on over a new connection when its link drops, a bounded number of times."""

from collections.abc import Callable

from onggi import cancelling
from onggi.errors import OnggiError, UnreachableError
from onggi.output import note
from onggi.ssh import Ssh
from onggi.trees.head_start import HeadStart
from onggi.trees.sending import send

PAUSE_SECONDS = (1, 2, 4, 8, 15, 30)


def send_resuming(
    ahead: HeadStart, connect: Callable[[], Ssh], workspace_id: str, directory: str, *, new: bool
) -> None:
    """`connect` is asked each time, since a token may run out during a long transfer."""
    pauses = list(PAUSE_SECONDS)
    begun = False

    def begin() -> None:
        nonlocal begun
        begun = True

    while True:
        try:
            with connect() as ssh:
                send(ahead, ssh, workspace_id, directory, new=new, on_contact=begin)
            ahead.seed.close()  # the caller may stay for hours, and the pack may be in memory
            return
        except UnreachableError as error:
            # A workspace that never answered has some other trouble, which is better told at once.
            if not begun or not pauses:
                raise OnggiError(f"{error}\nCheck the connection, then teleport again.") from error
        cancelling.check()
        note(f"The connection was lost. Carrying on in {pauses[0]} s…")
        cancelling.sleep(pauses.pop(0))
