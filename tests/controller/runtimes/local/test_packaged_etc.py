import hashlib
import os

import pytest

from onggi_controller.runtimes.local import packaged_etc
from onggi_controller.runtimes.local.removal import remove_tree
from tests.support.repositories import write_files

SHIPPED = b"as it was shipped\n"
SUM = hashlib.md5(SHIPPED).hexdigest()


def test_only_what_is_public_and_unedited_is_copied(tmp_path):
    host, copy = tmp_path / "host", tmp_path / "copy"
    listed = ["app/plain", "app/edited", "app/private", "shut/plain", "pip.conf"]
    for name in (*listed, "app/unlisted", "php/mods/a.ini"):
        (path := host / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"password=hunter2\n" if "edited" in name else SHIPPED)
    (host / "etc/app/private").chmod(0o640)
    (host / "etc/shut").chmod(0o750)
    (host / "etc/php/on.ini").symlink_to("mods/a.ini")
    (host / "etc/app/leak").symlink_to("edited")
    records = {
        "dpkg/status": "".join(f" /etc/{name} {SUM}\n" for name in listed),
        "ucf/hashfile": f"{SUM}  /etc/php/mods/a.ini\n",
    }
    for name, text in records.items():
        (path := host / "var/lib" / name).parent.mkdir(parents=True)
        path.write_text(text)

    def copied():
        packaged_etc.refresh(copy, str(host))
        return {str(each.relative_to(copy)) for each in copy.rglob("*") if not each.is_dir()}

    assert copied() == {"app/plain", "php/mods/a.ini", "php/on.ini"}
    assert os.readlink(copy / "php/on.ini") == "/etc/php/mods/a.ini"
    remove_tree(host / "etc/php")
    (host / "etc/php").write_bytes(SHIPPED)
    (host / "var/lib/ucf/hashfile").unlink()
    (host / "var/lib/ucf/hashfile").write_text(f"{SUM}  /etc/php\n")
    os.utime(host / "var/lib/ucf/hashfile", (0, 0))
    assert copied() == {"app/plain", "php"}


@pytest.mark.parametrize(
    ("text", "copied"),
    [
        ("api_token = abc", False),
        ('{"Password": "abc"}', False),
        ("<password>abc</password>", False),
        ("requirepass abc", False),
        ("url=https://me:abc@a.test", False),
        ("# password = example\nmysqli.default_pw =\nextension=pdo.so", True),
    ],
)
def test_a_package_that_ships_a_credential_keeps_it(tmp_path, text, copied):
    listing = f" /etc/acme.conf {hashlib.md5(text.encode()).hexdigest()}\n"
    write_files(tmp_path, {"etc/acme.conf": text, "var/lib/dpkg/status": listing})
    packaged_etc.refresh(tmp_path / "copy", str(tmp_path))
    assert (tmp_path / "copy/acme.conf").exists() == copied
