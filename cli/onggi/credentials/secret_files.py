"""Tells whether an uncommitted file is a credential, by its name or by its content."""

import functools
import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from onggi.credentials.secret_values import (
    FoundSecret,
    Suspicion,
    is_binary,
    looks_random,
    secrets_in,
    unescaped,
)
from onggi.state.config import load_config
from onggi_common.agents import registry
from onggi_common.agents.interface import Place
from onggi_common.sync.names import parent
from onggi_common.sync.patterns import Patterns

READ_BYTES = 4 * 2**20
_MOST_IN_A_FOLDER = 200

_BY_NAME = """
    .env* *.env .dev.vars .netrc _netrc .git-credentials .pgpass .htpasswd .vault-token .gnupg/
    id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk secring.gpg master.key
    *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keytab *.tfvars *.tfvars.json *.tfstate *.tfstate.*
    .aws/credentials .aws/sso/ .kube/config kubeconfig *.kubeconfig
    .cargo/credentials* .gem/credentials
    gh/hosts.yml gcloud/*.db gcloud/legacy_credentials/ application_default_credentials.json
"""
# These show which variables to set, and are judged by their content.
_TEMPLATE = re.compile(r"[._-](?:example|sample|template|dist)(?:\.\w+)?\Z|\.d\.ts\Z")
# A backup, or a sandbox's version, is as secret as the file itself.
_COPY = re.compile(r"(?:(?:\.\d+)?\.from-sandbox|\.bak|\.old|\.orig|~)\Z")
# Ansible leaves this file's name to the user. A script that prints the password is judged as code.
_VAULT_PASSWORD = re.compile(
    r"(?:^|[/._-])vault[._-]?(?:key|(?:pass(?:word|wd|phrase)?|pwd?)(?:[_-][\w-]+)?)"
    r"(?:\.(?:txt|secret|local|dev|test|stag\w+|prod\w*))?\Z"
)
_LOGINS = """
    .npmrc .yarnrc* .pypirc .my.cnf .s3cfg .boto .dockercfg .docker/config.json .terraformrc
    pip.conf rclone.conf auth.json credentials credentials.* *[._-]credentials.* secrets.*
    secret.y*ml creds.* client_secret*.json
"""
_SETTINGS = re.compile(r"\.(?:ini|cfg|cnf|conf|config|toml|ya?ml|jsonc?|properties|xml)\Z|/\.\w+\Z")
_CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|c|h|cpp|sh|tf|md|rst|html)\Z")
# Their strings hold source and output, as a notebook's cells do.
_JSON = (".ipynb", ".json", ".jsonl", ".har")
_NAMED_FOR_A_KEY = re.compile(r"(?:key|token|secret|password)[^/]*\Z")


class _Names:
    """Many patterns. For speed, one is tried only if its longest literal part is in the path."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._clues = [
            (max(re.split(r"\[.*\]|[\\*?]", each.strip("/")), key=len), each)
            for each in set(map(str.lower, patterns))
        ]
        self._compiled = functools.cache(Patterns)

    def match(self, path: str, is_folder: bool) -> bool:
        likely = (pattern for clue, pattern in self._clues if clue in path)
        return any(self._compiled((each,)).match(path, is_folder) for each in likely)


class SecretFiles:
    """Paths are relative to `root`, which is a real path, and a folder's ends with a slash."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders, self._logins = {"": False}, _Names(_LOGINS.split())

    def is_named(self, path: str) -> bool:
        """Tells whether its name, or that of a folder below the root, marks it as a credential."""
        return self._is_named(path) or self._is_in_named_folder(parent(path.rstrip("/")))

    def secrets(self, path: str, content: bytes | None = None) -> set[FoundSecret]:
        """Gives the secrets in `content`, or else in the file."""
        content = self._read(path) if content is None else content[:READ_BYTES]
        whole = f"{self._root}/{path}".lower()
        is_logins = self._logins.match(whole[1:], False) and not _TEMPLATE.search(whole)
        if self.is_named(path) or (is_logins and not _CODE.search(whole)):
            suspicion = Suspicion.LOGINS
        else:
            suspicion = Suspicion.SETTINGS if _SETTINGS.search(whole) else Suspicion.TEXT
        found = secrets_in(content, suspicion)
        if whole.endswith(_JSON) and (plain := unescaped(content)) != content:
            found |= secrets_in(plain, Suspicion.TEXT)
        if not found and _is_bare_key(whole, content):
            return {FoundSecret("a key", content.strip())}
        return found

    def values(self, path: str) -> set[FoundSecret]:
        """Gives every value that may be secret in a file or folder that is held back."""
        if path.endswith("/"):
            inside = (os.path.relpath(each, self._root) for each in (self._root / path).rglob("*"))
            return set().union(*map(self.values, itertools.islice(inside, _MOST_IN_A_FOLDER)))
        content = self._read(path)
        if _CODE.search(path) or is_binary(content):
            return self.secrets(path, content)
        found = self.secrets(path, content) | secrets_in(content, Suspicion.LOGINS)
        if self.is_named(path):
            words = re.findall(rb"[\w+/.-]{16,}", content)
            runs = ((word, max(re.split(rb"[_./-]", word), key=len)) for word in words)
            found |= {FoundSecret("a token", word) for word, run in runs if looks_random(run, 12)}
        return found

    def _read(self, path: str) -> bytes:
        """Reads the part that is judged. A link reads as empty: it travels without its target."""
        try:
            descriptor = os.open(
                f"{self._root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            )
        except OSError:
            return b""  # What cannot be read cannot be sent either.
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return b""
            start = os.read(descriptor, 2**16)
            is_enough = len(start) < 2**16 or is_binary(start)
            return start if is_enough else start + os.read(descriptor, READ_BYTES - len(start))
        finally:
            os.close(descriptor)

    def _is_in_named_folder(self, folder: str) -> bool:
        if folder not in self._folders:
            self._folders[folder] = self.is_named(f"{folder}/")
        return self._folders[folder]

    def _is_named(self, path: str) -> bool:
        # The root's own name counts too, as when ~/.aws is the tree. A Mac ignores case.
        whole = f"{self._root}/{path}".lower().strip("/")
        whole = _COPY.sub("", whole)
        is_folder = path.endswith("/")
        is_vaults = "vault" in whole and not is_folder and bool(_VAULT_PASSWORD.search(whole))
        return (is_vaults or self._named.match(whole, is_folder)) and not _TEMPLATE.search(whole)

    @functools.cached_property
    def _named(self) -> _Names:
        return _Names([*_BY_NAME.split(), *self._agents_files()])

    def _agents_files(self) -> Iterator[str]:
        # A variable may have moved an agent's folder, and left a login in the usual one.
        places = [Place(Path.home(), self._root, env) for env in (dict(os.environ), {})]
        for adapter in registry.adapters(load_config().agents):
            yield from adapter.secret_files
            if home := os.environ.get(adapter.home_variable or ""):
                yield f"{_pattern_for(Path(home).expanduser())}/"
            for place in places:
                for folder, names in adapter.user_secret_files(place).items():
                    yield from (f"{_pattern_for(folder)}/{name}" for name in names)


def _is_bare_key(path: str, content: bytes) -> bool:
    """Tells whether the file holds nothing but a key, which only its name gives away."""
    if path.endswith((".pem", ".key")):
        # Certificates and public keys have a heading, and Keynote's files are binary.
        return bool(content.strip()) and b"-----BEGIN" not in content and not is_binary(content)
    if "vault" in path and _VAULT_PASSWORD.search(path):
        return re.fullmatch(rb".{8,}\s*", content) is not None
    is_one_word = _NAMED_FOR_A_KEY.search(path) and re.fullmatch(rb"[\w+/=.-]+\s*", content)
    return bool(is_one_word) and looks_random(content.strip())


def _pattern_for(folder: Path) -> str:
    return re.sub(r"[\\*?[]", r"\\\g<0>", os.path.realpath(folder))
