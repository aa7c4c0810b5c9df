"""Masks gRPC's messages and binary metadata, whose lengths must not change.

Protobuf states the length of every nested field, and we have no schema with which to correct them.
So a value is overwritten with asterisks, where other replies get the placeholder.
"""

import base64
import binascii
import re
import sys

from onggi_sidekick.broker.replacer import MAX_WHOLE_BYTES, Masker, Replacements
from onggi_sidekick.policy.secrets import PLACEHOLDER_PATTERN

# gRPC-Web and Connect's streams frame their messages as gRPC does.
FRAMED_TYPE = re.compile(rb"application/(grpc(-web)?(\+.*)?|connect\+.*)")

_PLACEHOLDERS = re.compile(f"{PLACEHOLDER_PATTERN}(.*{PLACEHOLDER_PATTERN})?".encode())
_PREFIX_BYTES = 5
_COMPRESSED = 0x01
_KNOWN_FLAGS = _COMPRESSED | 0x02 | 0x80  # The last two mark Connect's and gRPC-Web's trailers.


class MessageMasker:
    """Masks a stream of length-prefixed messages. It never holds back the end of a message.

    A compressed or large message counts as a download, and is only checked against `forbidden`.
    """

    def __init__(self, replacements: Replacements, forbidden: Replacements) -> None:
        self._small = self._current = _blanker(replacements)
        self._large = Masker(forbidden, exact=True)
        self._prefix = b""
        self._left = 0  # The bytes of this message, with its prefix, that have yet to be masked.

    def feed(self, data: bytes) -> bytes:
        data, self._prefix = self._prefix + data, b""
        parts, position = [], 0
        while position < len(data):
            if not self._left:
                prefix = data[position : position + _PREFIX_BYTES]
                if len(prefix) < _PREFIX_BYTES:
                    self._prefix = prefix
                    break
                self._begin(prefix[0], int.from_bytes(prefix[1:]))
            part = data[position : position + self._left]
            position, self._left = position + len(part), self._left - len(part)
            parts += [self._current.feed(part), b"" if self._left else self._current.flush()]
        return b"".join(parts)

    def flush(self) -> bytes:
        return self._current.feed(self._prefix) + self._current.flush()

    def _begin(self, flags: int, length: int) -> None:
        if flags & ~_KNOWN_FLAGS:  # The body is not framed after all, so the rest is a download.
            self._current, self._left = self._large, sys.maxsize
        else:
            is_download = flags & _COMPRESSED or length > MAX_WHOLE_BYTES
            self._current = self._large if is_download else self._small
            self._left = _PREFIX_BYTES + length


def mask_metadata(text: bytes, replacements: Replacements) -> bytes:
    """Masks the value of a `-bin` header, which is a list in base64 that must still decode."""
    values, masker = [], _blanker(replacements)
    for encoded in text.split(b","):
        try:
            data = base64.b64decode(encoded + b"==")
        except binascii.Error:
            data = b""
        shown = masker.feed(data) + masker.flush()
        values.append(encoded if shown == data else base64.b64encode(shown).rstrip(b"="))
    return b",".join(values)


def _blanker(replacements: Replacements) -> Masker:
    blanks = {}
    for sent, original in replacements.items():
        # What surrounds the placeholder stays, since it may be a message's own punctuation.
        found = _PLACEHOLDERS.search(original)
        before, after = (
            (original[: found.start()], original[found.end() :]) if found else (b"", b"")
        )
        blanks[sent] = (before.ljust(len(sent) - len(after), b"*") + after)[: len(sent)]
    return Masker(blanks, in_place=True)
