"""Moves the workspace image's system into its base, and leaves a link for each folder.

A pod mounts /usr, /var and /opt from its volume, which hides the image's own. The links are copied
there, and `onggi_worker.rootfs.borrowed` swaps them for real folders at the first `sudo`. An image
that is built on this one installs through the links as usual.
"""

import shutil
import subprocess
from pathlib import Path

BASE = Path("/.onggi/base")

shutil.rmtree("/var/tmp")
Path("/var/tmp").symlink_to("../tmp")
# A pod copies only what its user may read. Packages expect these folders, and they hold nothing.
subprocess.run(
    ["find", "/etc", "/var", "-type", "d", "-empty", "-exec", "chmod", "a+rx", "{}", "+"],
    check=True,
)
folders = [
    each
    for top in ("/opt", "/usr", "/var")
    for each in Path(top).iterdir()
    if each.is_dir() and not each.is_symlink()
]
BASE.mkdir(parents=True)
subprocess.run(["cp", "-a", "--link", "--parents", *folders, BASE], check=True)
for each in folders:
    shutil.rmtree(each)
    each.symlink_to(f"{BASE}{each}")
for name in ("bin", "lib", "lib64", "sbin"):
    (BASE / name).symlink_to(f"usr/{name}")
# A system that comes from another image may have no certificates.
(BASE / "etc/ssl").mkdir(parents=True)
shutil.copy("/etc/ssl/certs/ca-certificates.crt", BASE / "etc/ssl/cert.pem")
