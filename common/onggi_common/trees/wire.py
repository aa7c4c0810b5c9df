"""The conversation of a teleport, on the standard streams of one SSH command.

    sandbox: {exchange, empty}                 the id of the state last exchanged, if any
    laptop:  {seed}, blocks, blocks            if `empty`: the history, as an index and its pack
    laptop:  {source, since, changes,          its state, as changes since that one (or since none);
              synced, pulled, kept, new}       what a sync or pull made agree, and files to leave be
    sandbox: {need, have} or {conflicts}       names by section, and commits by repository
    laptop:  {file, mode, modified}, block     for each of a few small files
    laptop:  {pack: PREFIX}, blocks            for each repository; rsync runs meanwhile
    laptop:  {exchange, unstable, filtered}    all is sent; put it in place
    sandbox: {status} or {conflicts}

A seed and the message after it are compressed. The sandbox may answer {error, busy} or
{refusal} at any point. `onggi_common.helpers` has the framing, and the greeting that comes first.
"""

import hashlib


def exchange_name(remote_directory: str) -> str:
    """Names a destination's record at both ends, in letters that are safe on rsync's command."""
    return hashlib.sha256(remote_directory.encode(errors="surrogateescape")).hexdigest()[:16]


def sandbox_store(remote_directory: str) -> str:
    """Where the sandbox keeps the record and what is arriving, relative to its home."""
    return f".local/state/onggi/trees/{exchange_name(remote_directory)}"
