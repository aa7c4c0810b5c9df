import pytest

from onggi.errors import UsageError
from onggi.state.config import Keys, load_config


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    return tmp_path / "config.toml"


def test_keys_have_defaults_and_can_be_rebound(file):
    assert load_config().keys == Keys(prefix="b", leave="d")
    file.write_bytes(b'\xef\xbb\xbf[keys]\r\nprefix = "Ctrl+Space"\r\n')
    assert load_config().keys == Keys(prefix=" ", leave="d")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[keys\n", "line 1"),
        (b"[key]", "has `key`, but takes only keys"),
        (b"keys = 1", "must be a section"),
        (b"[keys]\nquit = 'ctrl+q'", "takes only prefix and leave"),
        (b"[keys]\nleave = 'ctrl+c'", "keys.leave is 'ctrl+c', but"),
        (b"[keys]\nleave = 4", "keys.leave is 4, but"),
        (b"[keys]\nleave = 'ctrl+b'", "both Ctrl+B"),
        ("[keys]".encode("utf-16"), "not UTF-8"),
        ("[keys]\nleave =\xa0'ctrl+q'".encode(), "no-break spaces"),
        pytest.param(b"a = " + b"[" * 9000, "nested too deeply", id="deep"),
        pytest.param(b"#" * 70_000, "over 64 KiB", id="long"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(UsageError) as error:
        load_config()
    assert cause in str(error.value)
    assert str(file) in str(error.value)
