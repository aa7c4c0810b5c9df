"""The one check of whether a server is new enough for this CLI.

A controller names its protocol number in a header of every reply, and Onggi on a box names the
same number when it answers over ssh. Nothing else in the CLI guesses at a server's age.
"""

import re

from onggi.errors import OutdatedServerError
from onggi_common.protocol import PROTOCOL


def require_current(number: object) -> None:
    """Refuses a number that is lower than ours, or missing. A newer server is accepted."""
    if not (re.fullmatch(r"[0-9]{1,9}", text := str(number)) and int(text) >= PROTOCOL):
        raise OutdatedServerError
