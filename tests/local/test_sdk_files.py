"""What the SDK's transfers leave out is named, and `include` sends it."""

from tests.support import sdk_programs
from tests.support.credentials import private_key
from tests.support.repositories import write_files

PROGRAM = """
from onggi import Client

with Client() as client, client.create() as sandbox:
    sandbox.files.upload("keys")
    assert sandbox.files.list("keys") == []
    assert sandbox.files.upload("keys", include=["deploy"]).created == ["keys/deploy"]
    for name in ("score.json", "train.log", "build/model.bin"):
        sandbox.files.write(f"results/{name}", "1")
    assert len(sandbox.files.download("results", ".").created) == 1
    assert len(sandbox.files.download("results", ".", include=["results/"]).created) == 2
"""


def test_uploads_and_downloads_warn_of_what_they_leave(laptop, tmp_path):
    write_files(tmp_path / "project", {"keys/deploy": private_key()})
    said = sdk_programs.python(laptop, ["-c", PROGRAM], tmp_path / "project").stderr.decode()
    assert said.count("These were not copied") == 2
    assert "\n  keys/deploy\n" in said
    assert "\n  results/build\n  results/train.log\n" in said
