"""Resumes a teleport over a new connection when its link drops, a limited number of times."""

from collections.abc import Callable

from onggi import cancellation
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError, UnreachableError
from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.sender import send
from onggi.ui.reporter import note

PAUSE_SECONDS = (1, 2, 4, 8, 15, 30)


def send_resuming(
    prefetch: Prefetch, connect: Callable[[], Ssh], workspace_id: str, directory: str, *, new: bool
) -> None:
    """`connect` is called for each attempt, since a token may expire during a long transfer."""
    pauses = list(PAUSE_SECONDS)
    begun = False

    def begin() -> None:
        nonlocal begun
        begun = True

    while True:
        try:
            with connect() as ssh:
                send(prefetch, ssh, workspace_id, directory, new=new, on_contact=begin)
            prefetch.seed.close()  # The caller may run for hours, and the pack may be in memory.
            return
        except UnreachableError as error:
            # If the workspace never answered, the link did not drop, so the error is reported at
            # once.
            if not begun or not pauses:
                raise OnggiError(f"{error}\nCheck the connection, then teleport again.") from error
        cancellation.check()
        note(f"The connection was lost. Carrying on in {pauses[0]} s…")
        cancellation.sleep(pauses.pop(0))
