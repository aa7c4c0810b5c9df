"""Gets an image from its registry with skopeo, which checks each digest and handles logins.

This runs inside the fence, so the sidekick judges every address that the registry sends it to.
"""

import base64
import hashlib
import json
import os
import re
import resource
import subprocess
from pathlib import Path
from typing import Any

from onggi_schema.images import registry_of, repository_of
from onggi_worker.rootfs.layers import ImageError, too_large
from onggi_worker.system.environment import are_variables, plain_environment

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_MAX_DOCUMENT_BYTES = 4 * 2**20  # skopeo's own limit on a manifest or a configuration


class Registry:
    def __init__(self, image: str, login: str, max_bytes: int, scratch: Path) -> None:
        """`login` is `user:password`, or empty. `scratch` is a private folder in memory."""
        self._repository, self._max_bytes, self._scratch = repository_of(image), max_bytes, scratch
        # skopeo refuses a name that has both a tag and a digest.
        self._image = re.sub(r".*(?=@)", lambda _: self._repository, image, count=1)
        encoded = {"auth": base64.b64encode(login.encode()).decode()}
        logins = {registry_of(image): encoded} if login else {}
        (scratch / "auth.json").write_text(json.dumps({"auths": logins}))

    def digest(self) -> str:
        """Gives the digest of the image for this machine, once its size is known to be allowed."""
        raw = self._inspect(self._image, "--raw")
        if "manifests" in (manifest := json.loads(raw)):
            raw = self._inspect(f"{self._repository}@{_ours(manifest['manifests'])}", "--raw")
        self._layers(json.loads(raw))
        return f"sha256:{hashlib.sha256(raw).hexdigest()}"

    def variables(self) -> dict[str, str]:
        """Gives those that the image sets, once it is known to be for this machine."""
        configuration = json.loads(self._inspect(self._image, "--config"))
        _ours([{"platform": configuration, "digest": f"sha256:{0:064}"}])
        listed = (configuration.get("config") or {}).get("Env") or ()
        variables = dict(each.partition("=")[::2] for each in listed)
        return variables if are_variables(variables) else {}

    def download(self, folder: Path) -> list[Path]:
        """Gives the layers' files, from the lowest."""
        layers = self._layers(json.loads(self._inspect(self._image, "--raw")))
        # A registry could otherwise send a layer that never ends.
        most = max(_MAX_DOCUMENT_BYTES, *(size for _, size in layers)) + 1
        self._skopeo("copy", "--quiet", f"docker://{self._image}", f"dir:{folder}", most=most)
        return [folder / digest.removeprefix("sha256:") for digest, _ in layers]

    def _layers(self, manifest: Any) -> list[tuple[str, int]]:
        layers = [(each["digest"], each["size"]) for each in manifest["layers"]]
        if not (layers and all(_DIGEST.fullmatch(name) and size >= 0 for name, size in layers)):
            raise ValueError("no usable layers")
        if sum(size for _, size in layers) > self._max_bytes:
            raise too_large(self._max_bytes)
        return layers

    def _inspect(self, image: str, option: str) -> bytes:
        return self._skopeo("inspect", option, f"docker://{image}", most=_MAX_DOCUMENT_BYTES)

    def _skopeo(self, *arguments: str, most: int) -> bytes:
        private = {"HOME": str(self._scratch), "REGISTRY_AUTH_FILE": f"{self._scratch}/auth.json"}
        done = subprocess.run(
            # The policy is about signatures, which we do not check.
            ["skopeo", "--insecure-policy", f"--tmpdir={self._scratch}", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=plain_environment() | private,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
        )
        if done.returncode:
            raise ImageError(_explain(done.stderr.decode(errors="replace")))
        return done.stdout


def _ours(manifests: Any) -> str:
    wanted = f"linux/{_ARCHITECTURES[os.uname().machine]}"
    platforms = [(each.get("platform") or {}, each["digest"]) for each in manifests]
    named = [(f"{each.get('os')}/{each.get('architecture')}", name) for each, name in platforms]
    for platform, digest in named:
        if platform == wanted and _DIGEST.fullmatch(digest):
            return str(digest)
    built = ", ".join(sorted({platform for platform, _ in named} - {"unknown/unknown"}))
    raise ImageError(f"it is built for {built[:200]}, and this server needs {wanted}")


def _explain(errors: str) -> str:
    said = errors.strip().rpartition("\n")[2].partition('msg="')[2].removesuffix('"') or errors
    said = said.replace('\\"', '"').replace("\\n", " ").strip()[-400:]
    if re.search("manifest unknown|name unknown|not found", said):
        return "its registry has no such image or tag"
    if re.search("unauthorized|authentication required|access to the resource is denied", said):
        return "its registry has no such image, or needs a login (the server's ONGGI_IMAGE_LOGINS)"
    if "file too large" in said:
        return "its registry sent a larger layer than the image lists"
    return said or "skopeo was killed"
