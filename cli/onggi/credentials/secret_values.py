"""Finds credentials in content: private keys, issuers' tokens, and values given a secret's name.

Every expression that passes over the whole content begins with a literal, for which Python searches
many times faster than for a choice of them. Every repetition that could fail is bounded. None is
compiled until it is needed, since that would slow every command's start.
"""

import base64
import re
import string
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

PRIVATE_KEY, _TOKEN, _PASSWORD = "a private key", "a token", "a password"


class Suspicion(IntEnum):
    """How little a value has to look like a secret, going by the kind of file that it is in."""

    TEXT = 0  # Source and prose are full of names such as `token`, so it has to look random.
    SETTINGS = 1  # It has to look like a password.
    LOGINS = 2  # Any value counts.


class FoundSecret(NamedTuple):
    kind: str
    value: bytes
    lead: bytes = b""  # This is the text before it, such as `PASSWORD=`.


_ISSUED = rb"""(?x)(?<![A-Za-z0-9])(?:
    (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | GOCSPX-[\w-]{28} | ya29\.[\w.-]{40,}
  | gh[pousr]_[A-Za-z0-9]{36,} | github_pat_\w{50,} | gl(?:pat|dt|rt|ptt|oas)-[\w.-]{20,}
  | sk-(?:ant|proj|svcacct|admin|or)-[\w-]{30,} | sk-[A-Za-z0-9]{32,} | castai_v1_\w{30,}
  | (?:hf|gsk|npm|r8|lin_api|ntn|sbp|whsec|shp(?:at|ca|pa|ss)|do[opr]_v1|nfp)_[A-Za-z0-9]{32,}
  | (?:xai|pplx|nvapi|tskey-[a-z]+)-[\w-]{32,} | pypi-Ag[\w-]{50,} | dckr_pat_[\w-]{27,}
  | [sr]k_(?:live|test)_[A-Za-z0-9]{20,} | x(?:ox[abeprs]|app)-[0-9][\w-]{20,}
  | SG\.[\w-]{22}\.[\w-]{43} | hv[sb]\.[\w-]{24,} | dapi[0-9a-f]{32} | ATATT3[\w-]{100,}
  | (?:glsa|glc|sntry[su]|ops_eyJ|dp\.(?:pt|st|sa))[\w.-]{40,} | PMAK-[0-9a-f-]{59}
  | AGE-SECRET-KEY-1[A-Z0-9]{58} | eyJ[\w-]{15,200}\.eyJ[\w-]{15,4000}\.[\w-]{40,}
)"""
_WORD = f"{string.ascii_letters}{string.digits}_.-".encode()
_WORD_BYTES = bytes(ord("a" if n in _WORD else " ") for n in range(256))
_LONG_WORD = b"a" * 20 + b"+"

_KEY_BLOCK = (
    rb"PRIVATE KEY(?: BLOCK)? ?-{4,5}(?P<body>(?:[^-]|-(?!---)){0,16384})"
    rb"|Private-Lines: \d+(?P<putty>[\s\w+/=]{0,16384})"
)
_KEY_LINE = rb"[A-Za-z0-9+/]{20,}=*"
# This is how `-----BEGIN` starts in base64, as Kubernetes stores keys.
_ENCODED_BLOCK = rb"LS0tLS1CRUdJTi(?:[A-Za-z0-9+/]{2})(?:[A-Za-z0-9+/]{4})+"
_WEB_KEY = rb'"d"\s{0,9}:\s{0,9}"([\w-]{42,})"'
# A DER key starts with a sequence, its version, and what PKCS #1, #8, #12 or SEC 1 puts next.
_BINARY_KEY = rb"(?s)0(?:\x82..|\x81.|[ -\x80])\x02\x01(?:\x00[\x020]|\x01\x04|\x030)"

_GIVEN = (
    rb"(?:[_-][a-z0-9_]{1,16})?[\"'\]]{0,2}[ \t]{0,40}"
    # The value may come after a type, as the next argument, or in a field of its own.
    rb"(?:(?P<apart>: ?[a-z&][\w\[\]| ]{2,20} =|(?<=[\"']),(?= ?[\"'])|\s{0,40}value[=:])"
    rb"|:=|=>|[=:>])[ \t]{0,40}"
    rb"(?P<quote>[\"']?)(?:(?:bearer|basic|token) )?"
    rb"(?P<value>(?<=[\"'])[^\"'\n]{3,4096}+|[^\s\"'<`]{3,4096}+)"
)
# A secret's name ends in one of these words, and perhaps in the suffix beside it.
_NAMES = {
    **dict.fromkeys((b"pwd", b"secret", b"token", b"key"), b""),
    b"pass": b"(?:word|wd|phrase)?",
    b"credential": b"s?",
    b"auth": b"(?:orization)?",
}
_SECRET_KEY = (
    rb"(?i:(?:api|access|secret|private|client|auth|account|master|service|app|admin|shared"
    rb"|signing|encryption|licen[cs]e|subscription)[_.-]?key)|(?:[A-Z]_|^)KEY"
)
_NO_SECRET = (
    rb"(?i)public|publishable|cache.?key|bypass|page_?token|csrf|(?:^|old)pwd$"
    rb"|[_-](?:id|ur[il]|file|path|dir|name|hash|sha\d*|type|length|env|var|sock|endpoint|header)s?$"
)
_URL_LOGIN = rb"://[^\s/:@\"']{0,100}:([^\s/@\"']{3,200})@([\w.-]*)"
_WEBHOOK = rb"://(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{40,})"
_NETRC = rb"machine\s+\S+\s+login\s+\S+\s+(password\s+)(\S+)"
# This matches a line of a Netscape cookie file, from the end of its second field.
_COOKIE = rb"E\t/[^\t\n]{0,200}\t(?:TRUE|FALSE)\t\d{0,20}\t([^\t\n]{0,200}\t)(\S{8,4096})"
_LOGIN_PAIR = (
    rb"uth[\"']?(?: ?[=:] ?)?[(\[]\s{0,40}(?:[\"'][^\"'\n]{0,100}[\"']|[\w.]{1,60}),\s{0,40}"
    rb"[\"']([^\"'\n]{10,200})[\"']"
)
_ARGUMENT = rb"(?P<quote>[\"']?)(?P<value>(?<=[\"'])[^\"'\n]{3,4096}+|(?!-)[^\s\"'<`]{3,4096}+)"
_SAME_COMMAND = rb"\b(?:\\\n|[^\n|;]){0,400}?\s"
_VARIABLE = rb"(?P<name>\w{0,40}(?i:pass|pwd|secret|token|key|auth)\w{0,20})[ \t]{1,40}"
# These come before a value that has no `=` or `:`. A value with no name counts as a password.
_BEFORE_ARGUMENT = (
    rb"--(?!no-|ask-)(?:pass|[a-z-]{0,30}pass(?:word|wd|phrase))[ \t]{1,40}",
    rb"--(?P<name>[a-z-]{0,30}(?:token|secret|key))[ \t]{1,40}(?!\w{1,9}=\w)",
    rb"ENV[ \t]{1,40}" + _VARIABLE,
    rb"set(?:env|x| -[a-zA-Z]{1,3})? " + _VARIABLE,
    rb"curl" + _SAME_COMMAND + rb"(?:-[a-zA-Z]{0,6}u|--user)[ =]?[\"']?[^\s:\"']{0,100}:",
    rb"mysql(?:dump|admin)?" + _SAME_COMMAND + rb"-p",
    rb"login" + _SAME_COMMAND + rb"-p ",
    rb"sshpass -p ?",
    rb"requirepass ",
)
# Such a value says where the secret is, or that there is none.
_REFERENCE = (
    rb"^[<{\[(]|^[$!*][A-Za-z_]+$|^\$[A-Z0-9_]+$|^%(?:\(|s|\w+%)|\$[{(]|\{\{|://|^ENC\["
    rb"|^[~.]*/[a-z._-]+(?:/|$)|^(?:true|false|null|none|nil|yes)$"
)
_EXAMPLE = (
    rb"xxxx|XXXX|\*\*\*|\.\.\.|^test|^TEST|\b[Ff]ake|\b[Mm]ock"
    rb"|(?i:example|change.?(?:me|this|it)|your[_ -]|placeholder|redacted|dummy|abcdef|123456)"
)
_CHANGE_OF_CLASS = rb"(?=[a-z][A-Z0-9]|[A-Z][0-9]|[0-9][A-Za-z])"


def secrets_in(content: bytes, suspicion: Suspicion) -> set[FoundSecret]:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        content = content.decode("utf-16", "replace").encode()
    if re.match(_BINARY_KEY, content):
        return {FoundSecret(PRIVATE_KEY, content)}
    if is_binary(content):
        return set()
    return {
        *_private_keys(content),
        *_issued(content),
        *_assigned(content, suspicion),
        *_arguments(content, suspicion),
        *_logins(content, suspicion),
    }


def unescaped(content: bytes) -> bytes:
    """Undoes JSON's escapes, well enough for its strings to be searched."""
    return content.replace(b"\\n", b"\n").replace(b"\\t", b"\t").replace(b'\\"', b'"')


def is_binary(start: bytes) -> bool:
    """Decides as git does, except that a UTF-16 byte order mark makes it text."""
    return b"\0" in start[:8000] and not start.startswith((b"\xff\xfe", b"\xfe\xff"))


def looks_random(value: bytes, shortest: int = 16) -> bool:
    """Names in code change between letters, capitals and digits far less often than keys do."""
    plain = re.sub(rb"[^A-Za-z0-9]", b"", value[:200])
    if len(plain) < shortest or b" " in value:
        return False
    changes, capitals = len(re.findall(_CHANGE_OF_CLASS, plain)), len(re.findall(rb"[A-Z]", plain))
    is_mixed = re.search(rb"\d\D+\d", plain) or 0.25 < capitals / len(plain) < 0.75
    return changes >= (4 if is_mixed else 0.3 * len(plain))


def _private_keys(content: bytes) -> Iterator[FoundSecret]:
    """Each line is a value of its own, since tools quote files with their lines numbered."""
    if re.match(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY", content):
        yield FoundSecret(PRIVATE_KEY, content.strip())
    if b"PRIVATE KEY" in content or b"Private-Lines" in content:
        for block in re.finditer(_KEY_BLOCK, content):
            if b"END " not in content[max(block.start() - 20, 0) : block.start()]:
                body = re.sub(rb"\\+[nr]", b"\n", block["body"] or block["putty"] or b"")
                if (first := re.search(_KEY_LINE, body[:300])) and _is_key_line(first[0]):
                    yield from (
                        FoundSecret(PRIVATE_KEY, line) for line in re.findall(_KEY_LINE, body)
                    )
    for encoded in re.findall(_ENCODED_BLOCK, content):
        if b"PRIVATE KEY" in base64.b64decode(encoded[:64]):
            yield FoundSecret(PRIVATE_KEY, encoded)
    if b'"kty"' in content:
        yield from (FoundSecret(PRIVATE_KEY, value) for value in re.findall(_WEB_KEY, content))


def _is_key_line(line: bytes) -> bool:
    return len(line) >= 60 or looks_random(line)


def _issued(content: bytes) -> Iterator[FoundSecret]:
    spans = re.finditer(_LONG_WORD, content.translate(_WORD_BYTES))
    words = b" ".join({content[each.start() : each.end()] for each in spans})
    for token in re.findall(_ISSUED, words) if words else ():
        if len(set(token)) > 9 and not re.search(rb"(?i)example|x{8}|abcdefgh|12345678", token):
            yield FoundSecret(_TOKEN, token)
    for path in filter(looks_random, re.findall(_WEBHOOK, content)):
        yield FoundSecret(_TOKEN, path)


def _assigned(content: bytes, suspicion: Suspicion) -> Iterator[FoundSecret]:
    lowered = content.lower()
    for word in filter(lowered.__contains__, _NAMES):
        for found in re.finditer(word + _NAMES[word] + _GIVEN, lowered):
            start, end = found.span("value")
            value = content[start:end] if found["quote"] else content[start:end].rstrip(b",;\\")
            if found["apart"] and not looks_random(value):
                continue
            before = content[max(found.start() - 40, 0) : found.start()]
            lead = before[len(before.rstrip(_WORD)) :] + content[found.start() : start]
            if kind := _kind_of(lead, value, bool(found["quote"]), suspicion):
                yield FoundSecret(kind, value, lead)


def _arguments(content: bytes, suspicion: Suspicion) -> Iterator[FoundSecret]:
    for before in _BEFORE_ARGUMENT:
        # Most files lack its first word, and then it need not be compiled.
        if re.split(rb"[^\w-]", before, maxsplit=1)[0] not in content:
            continue
        for found in re.finditer(before + _ARGUMENT, content):
            quoted, name = bool(found["quote"]), found.groupdict().get("name", b"PASSWORD")
            value = found["value"] if quoted else found["value"].rstrip(b",;.)\\")
            if kind := _kind_of(name + b"=", value, quoted, suspicion):
                yield FoundSecret(kind, value, content[found.start() : found.start("value")][-40:])


def _kind_of(lead: bytes, value: bytes, quoted: bool, suspicion: Suspicion) -> str | None:
    name = re.split(rb"[^\w.-]", lead, maxsplit=1)[0]
    if re.search(_NO_SECRET, name) or _is_stand_in(value, suspicion):
        return None
    is_password = name.lower().endswith((b"pass", b"password", b"passwd", b"passphrase", b"pwd"))
    is_key = not re.search(rb"(?i)pass|pwd|secret|token|auth|credential", name)
    if is_key and not re.search(_SECRET_KEY, name):
        return _TOKEN if suspicion is Suspicion.LOGINS and looks_random(value) else None
    # A variable of the environment is a setting wherever it stands.
    if name.isupper() and (quoted or lead.endswith(name + b"=")):
        suspicion = max(suspicion, Suspicion.SETTINGS)
    is_final = is_password or re.search(rb"(?i)(?:secret|token|key|auth)$", name)
    if suspicion is Suspicion.TEXT and not quoted and re.search(rb"[(\[{]|\.[a-z_]+$", value):
        return None  # It is an expression.
    if (
        looks_random(value, 10 if is_password and quoted else 16)
        or (is_final and suspicion is Suspicion.SETTINGS and _looks_chosen(value, is_password))
        or ((is_final or len(value) >= 12) and suspicion is Suspicion.LOGINS)
    ):
        return _PASSWORD if is_password else _TOKEN
    return None


def _is_stand_in(value: bytes, suspicion: Suspicion) -> bool:
    return bool(
        re.search(_REFERENCE, value)
        or (suspicion < Suspicion.LOGINS and re.search(_EXAMPLE, value))
    )


def _looks_chosen(value: bytes, is_password: bool = True) -> bool:
    """Tells a real password from a plain word, such as a development database is given."""
    if not re.fullmatch(rb"[!-'*-~]{6,}", value) or not re.search(rb"[A-Za-z]", value):
        return False
    if not is_password:
        return len(value) >= 12 and re.search(rb"\d", value) is not None
    is_phrase = len(value) >= 16 and b"pass" not in value.lower() and not value.isalpha()
    return is_phrase or re.search(rb"[\d!@#%^&*]", value) is not None


def _logins(content: bytes, suspicion: Suspicion) -> Iterator[FoundSecret]:
    for found in re.finditer(_URL_LOGIN, content):
        value, host = found.groups()
        is_real = _looks_chosen(value) and not re.search(rb"example\.(com|org|net)$", host)
        counts = is_real or looks_random(value) or suspicion is Suspicion.LOGINS
        if counts and not _is_stand_in(value, suspicion):
            yield FoundSecret(_PASSWORD, value, content[found.start() : found.start(1)])
    for found in re.finditer(_LOGIN_PAIR, content):
        if looks_random(found[1], 10) and not _is_stand_in(found[1], suspicion):
            yield FoundSecret(_PASSWORD, found[1], content[found.start() : found.start(1)])
    for lead, value in re.findall(_COOKIE, content):
        yield FoundSecret("a cookie", value, lead)
    for lead, value in re.findall(_NETRC, content):
        if suspicion is Suspicion.LOGINS or _looks_chosen(value):
            yield FoundSecret(_PASSWORD, value, lead)
