"""Decides which parts of a host's reply are echoes of a secret, and which replies are downloads.

An echo is replaced with what the sandbox sent, so a client that gets its own header back can still
use it. A download is never changed. A value such as `postgres` or `42` can also appear by chance,
so the less distinctive a value is, the more of its surroundings must match.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from onggi_sidekick.broker import grpc
from onggi_sidekick.broker.headers import Headers, Swap
from onggi_sidekick.broker.replacer import MAX_WHOLE_BYTES, Masker, Replacements, mask
from onggi_sidekick.policy.secrets import Secret

BodyMasker = Masker | grpc.MessageMasker

_SHORTEST_BARE = 8
_TEXT = re.compile(rb"|text/.*|.*(json|xml|yaml|urlencoded).*")
_MARKS_OF_A_FILE = (b"content-disposition", b"content-range", b"last-modified", b"accept-ranges")
# Hosts print a request's header in these forms: as HTTP, and as JSON with or without a list.
_HEADER_FORMS = (b"%b: %b", b'%b":"%b"', b'%b": "%b"', b'%b":["%b"')
# A gRPC call that fails has the status 200, and its error in these.
_GRPC_ERRORS = (b"grpc-message", b"grpc-status-details-bin")
_KEPT_BY_ENCODE_URI = "!#$&'()*+,/:;=?@"


def is_download(method: bytes, status: int, fields: Headers) -> bool:
    """`fields` are the response's headers, with their names in lower case."""
    headers = dict(fields)
    strong_tag = headers.get(b"etag", b"").startswith(b'"')
    if int(headers.get(b"content-length", 0)) > MAX_WHOLE_BYTES or _is_compressed(headers):
        return True
    return status < 300 and (
        not _TEXT.fullmatch(_media_type(headers))
        or (method == b"GET" and (strong_tag or any(map(headers.__contains__, _MARKS_OF_A_FILE))))
    )


def has_short_body(method: bytes, status: int, fields: Headers) -> bool:
    """Whether the response has a body with a Content-Length small enough to buffer."""
    headers = dict(fields)
    if method == b"HEAD" or status in (204, 304):
        return False
    length = int(headers.get(b"content-length", 0))
    return b"transfer-encoding" not in headers and 0 < length <= MAX_WHOLE_BYTES


class Echoes:
    """The byte strings to look for in the reply to one request, each with its replacement."""

    def __init__(self, unmistakable: dict[bytes, bytes] | None = None) -> None:
        # No reply may contain these. A connection's requests share them, so that values which were
        # rotated during the connection stay listed.
        self.unmistakable = {} if unmistakable is None else unmistakable
        self.in_downloads: Replacements = {}
        self.in_answers: Replacements = {}
        self.in_errors: Replacements = {}
        self._headers: dict[tuple[bytes, bytes], bytes] = {}

    def expect(self, secrets: Iterable[Secret], swaps: list[Swap]) -> None:
        """Call this with the host's secrets and the headers that were swapped."""
        for secret in secrets:
            if _is_unmistakable(secret.value):
                self.unmistakable |= _spellings(secret)
        downloads, answers = dict(self.unmistakable), dict(self.unmistakable)
        errors: dict[bytes, bytes] = {}
        for swap in swaps:
            answers.update(_in_context(swap))
            if any(_stands_out(secret.value) for secret in swap.secrets):
                downloads.update(_in_context(swap))
            for secret in swap.secrets:
                if len(secret.value) >= _SHORTEST_BARE:
                    (errors if _is_word(secret.value) else answers).update(_spellings(secret))
        self.in_downloads, self.in_answers, self.in_errors = downloads, answers, errors | answers
        self._headers = {(swap.name.lower(), swap.sent): swap.original for swap in swaps}

    def restored(self, headers: Headers) -> Headers:
        return [
            (mask(name, self.unmistakable), self._restored(name.lower(), text))
            for name, text in headers
        ]

    def for_body(self, method: bytes, status: int, fields: Headers) -> BodyMasker:
        headers = dict(fields)
        is_call = (method, status) == (b"POST", 200) and not _is_compressed(headers)
        if is_call and grpc.FRAMED_TYPE.fullmatch(_media_type(headers)):
            return grpc.MessageMasker(self.in_answers, self.in_downloads)
        exact = is_download(method, status, fields)
        if status >= 400:
            return Masker(self.in_errors, exact=exact)
        return Masker(self.in_downloads if exact else self.in_answers, exact=exact)

    def _restored(self, name: bytes, text: bytes) -> bytes:
        if original := self._headers.get((name, text)):
            return original
        sought = self.in_errors if name in _GRPC_ERRORS else self.in_answers
        return mask(grpc.mask_metadata(text, sought) if name.endswith(b"-bin") else text, sought)


def _media_type(headers: dict[bytes, bytes]) -> bytes:
    return headers.get(b"content-type", b"").partition(b";")[0].strip().lower()


def _is_compressed(headers: dict[bytes, bytes]) -> bool:
    return headers.get(b"content-encoding", b"identity").lower() != b"identity"


def _is_word(value: bytes) -> bool:
    return value.isalpha() or value.isdigit()


def _stands_out(value: bytes) -> bool:
    return len(value) >= _SHORTEST_BARE and not _is_word(value)


def _is_unmistakable(value: bytes) -> bool:
    return len(value) >= (20 if _is_word(value) else 16)


def _spellings(secret: Secret) -> dict[bytes, bytes]:
    value, text = secret.value, secret.value.decode()
    # For each of base64's three alignments, this is the part of the encoded value that neighbouring
    # bytes cannot change. A placeholder cannot be spliced into the middle of other base64, so such
    # a fragment is replaced with asterisks.
    fragments = (
        base64.b64encode(bytes(shift) + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3]
        for shift in range(3)
    )
    escaped = json.dumps(text)[1:-1]
    # gRPC's libraries escape an error in one of these two ways.
    in_grpc = (text.replace("%", "%25"), quote(text, safe=_KEPT_BY_ENCODE_URI))
    literal = (text, quote(text, safe=""), escaped, escaped.replace("/", r"\/"), *in_grpc)
    return {
        **{each: b"*" * len(each) for each in fragments},
        base64.b64encode(value): base64.b64encode(secret.placeholder),
        **{each.encode(): secret.placeholder for each in literal},
    }


def _in_context(swap: Swap) -> Iterator[tuple[bytes, bytes]]:
    """Yields (sent, original) for a header that a search for the bare value would not restore."""
    if swap.is_basic:
        yield swap.sent.split()[-1], swap.original.split()[-1]
    elif all(_is_unmistakable(secret.value) for secret in swap.secrets):
        return
    elif all(secret.value != swap.sent for secret in swap.secrets):
        yield swap.sent, swap.original
    else:
        for name in {swap.name, swap.name.lower(), swap.name.title()}:
            for form in _HEADER_FORMS:
                yield form % (name, swap.sent), form % (name, swap.original)
