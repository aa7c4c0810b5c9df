"""Installs a released version of Onggi from this repository's history."""

import site
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.installing import CHECKOUT, run

# A new release adds its line here.
RELEASES = {
    "0.1.0": "065461d565eed4e9e076c66988b89c2be9a2a6aa",
    "0.2.0": "144db3cb635693cb94538ef94aaae288ddafca68",
}


def since(first):
    """The releases that have what `first` brought."""
    versions = list(RELEASES)
    return versions[versions.index(first) :]


def install(version, directory):
    """Gives its `onggi`. It runs on the tests' own Python and libraries, so nothing is fetched."""
    source, venv = directory / "source", directory / "venv"
    source.mkdir()
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "-C", CHECKOUT, "archive", RELEASES[version]],
        capture_output=True,
    )
    assert archive.returncode == 0, f"{version} is not in this clone: run `git fetch --unshallow`"
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    project = tomllib.loads((source / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]

    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    # The venv's own folder comes first on the path, so these hide the checkout's packages.
    for package in map(Path, wheel["packages"]):
        (source / package).rename(packages / package.name)
    (packages / "onggi-0.dist-info").mkdir()
    (packages / "onggi-0.dist-info/METADATA").write_text(
        f"Metadata-Version: 2.1\nName: onggi\nVersion: {project['project']['version']}\n"
    )
    (packages / "tests.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    program = venv / "bin/onggi"
    program.write_text(f"#!{venv}/bin/python\nfrom onggi.main import main\nmain()\n")
    program.chmod(0o755)
    check = "import onggi, onggi_controller as c; print(onggi.__file__, c.__file__, sep='\\n')"
    for file in subprocess.check_output([venv / "bin/python", "-Ic", check], text=True).split("\n"):
        assert not file or Path(file).is_relative_to(packages)
    return program
