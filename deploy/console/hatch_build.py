"""The build hook that adds xterm.js to what pip installs, as the data package `onggi_xterm`.

It downloads the versions that package-lock.json names, and checks them against the hashes there.
It needs no npm, and writes nothing in the checkout, which may not be the installer's own. A source
distribution carries the files, so a build from one needs no registry either.
`python hatch_build.py FOLDER` downloads them by hand.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).parent
CARRIED = HERE / "carried"
# For each package: the name that a file gets, and its path in the package.
FILES = {
    "@xterm/xterm": {
        "xterm.mjs": "lib/xterm.mjs",
        "xterm.css": "css/xterm.css",
        "xterm-license.txt": "LICENSE",
    },
    "@xterm/addon-fit": {"addon-fit.mjs": "lib/addon-fit.mjs", "addon-fit-license.txt": "LICENSE"},
}


def fetch(target: Path) -> None:
    # Onggi is not installed yet, so its downloader is imported from the source tree.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(HERE.absolute().parents[1] / "common"))
    import certifi  # On macOS, python.org's builds start with no authority at all.

    from onggi_common import npm

    locked = json.loads((HERE / "package-lock.json").read_text())["packages"]
    target.mkdir(parents=True, exist_ok=True)
    try:
        for package, files in FILES.items():
            pin = locked[f"node_modules/{package}"]
            wanted = npm.Package(package, pin["version"], pin["integrity"])
            with npm.download(wanted, [certifi.where()]) as archive:
                for name, source in files.items():
                    (target / name).write_bytes(npm.open_member(archive, source).read())
    except npm.DownloadError as error:
        sys.exit(
            f"Cannot get xterm.js: {error}. Set NPM_CONFIG_REGISTRY to a mirror that this machine "
            "reaches, and NODE_EXTRA_CA_CERTS to a private CA that it needs, or install Onggi from "
            "a wheel."
        )


class XtermHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if CARRIED.is_dir() else ["certifi"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._fetched = tempfile.TemporaryDirectory()
        source = CARRIED
        if not source.is_dir():
            source = Path(self._fetched.name)
            fetch(source)
        inside = "deploy/console/carried" if self.target_name == "sdist" else "onggi_xterm"
        build_data["force_include"][str(source)] = inside

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._fetched.cleanup()


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
