"""A teleport proves its arrival, outlasts a dropped link, and has its directory to itself."""

import random
import re
import shlex
from contextlib import nullcontext

import pytest

from onggi.errors import OnggiError
from onggi.transfer.locks import exclusive
from onggi.transfer.push import retry
from onggi.transfer.push.prefetch import Prefetch
from tests.support.trees import (
    WORKSPACE,
    ends_fixture,  # noqa: F401
)


def test_a_status_that_differs_fails(ends):
    ends.here("touch new")
    (ends.sandbox / ".config/git").mkdir(parents=True)
    (ends.sandbox / ".config/git/ignore").write_text("new\n")
    found = ends.survey()
    found.began += 10**9
    with pytest.raises(OnggiError, match=r"(?s)did not arrive.*  new \('\?\?' here"):
        ends.send(found)


def test_harmless_differences_are_named_with_their_causes(ends, capsys):
    ends.here("""printf 'x\\r\\n' > dos; touch -d yesterday dos pipe; git add .; git commit -qm two
        echo 'dos text' > .gitattributes; rm pipe; mkfifo pipe""")
    found = ends.survey()
    ends.here("echo later > a.txt; rm b.txt")
    ends.send(found)
    causes = dict(re.findall(r"  (\S+) \((\S+)", capsys.readouterr().err))
    assert causes == {"a.txt": "edited", "b.txt": "removed", "dos": "git's", "pipe": "a"}


def test_a_directory_of_one_file_arrives_whole(ends):
    ends.here("mkdir themes; echo '{}' > themes/x.json")
    assert "themes/x.json" in ends.teleport().files
    assert ends.there("cat themes/x.json") == "{}\n"


def test_unchanged_files_come_from_the_history_with_their_modes_and_times(ends):
    ends.here("""echo x > run; chmod 700 run; touch empty; git add .; git commit -qm two
        chmod 600 a.txt; touch -d 2020-01-02 a.txt""")
    ends.ssh.script.write_text("#!/bin/sh\nexit 1")  # rsync has no way in
    ends.teleport()
    look = "stat -c '%a %Y %n' a.txt run; cat a.txt run empty src/c.txt"
    assert ends.there(look) == ends.here(look)
    ends.assert_same()


def test_an_edit_that_git_does_not_see_arrives_once_it_is_included(ends):
    ends.here("git update-index --assume-unchanged a.txt; echo z > a.txt; echo n > new")
    ends.teleport(includes=["a.txt"])
    assert ends.there("cat a.txt b.txt new") == "z\nb\nn\n"


def resume(ends, monkeypatch, pauses):
    monkeypatch.setattr(retry, "PAUSE_SECONDS", pauses)
    with Prefetch(ends.survey()) as ahead:
        retry.send_resuming(
            ahead, lambda: nullcontext(ends.ssh), WORKSPACE, str(ends.remote), new=True
        )


def test_a_dropped_link_resumes_with_what_had_arrived(ends, monkeypatch):
    content = random.Random(1).randbytes(4_000_000)
    (ends.local / "large").write_bytes(content)
    ends.ssh.script.write_text("""#!/bin/bash
        shift 3; cd
        if mkdir dropped; then sh -c "$*" < <(stdbuf -o0 head -c 3000000); exit 255; fi
        exec sh -c "$*" < <(tee carried)
    """)
    resume(ends, monkeypatch, (0,))
    assert (ends.remote / "large").read_bytes() == content
    assert (ends.sandbox / "carried").stat().st_size < 2_000_000
    ends.assert_same()


@pytest.mark.parametrize(("answers", "attempts"), [(True, 3), (False, 1)])
def test_resuming_has_a_bound(ends, monkeypatch, answers, attempts):
    command = ends.ssh.command

    def dropping(argv):
        greeting = f"{shlex.join(command(argv))} < /dev/null; " * answers
        return ["sh", "-c", f"echo >> ~/attempts; {greeting}exit 255"]

    ends.ssh.command = dropping
    with pytest.raises(OnggiError, match=r"(?s)ended early.*teleport again"):
        resume(ends, monkeypatch, (0, 0))
    assert (ends.sandbox / "attempts").read_text() == "\n" * attempts


def test_a_lock_covers_what_lies_above_and_below_but_not_beside(ends):
    (ends.home / "alias").symlink_to(ends.local)
    with exclusive(ends.local):
        for other in (ends.local, ends.local / "src", ends.home, ends.home / "alias"):
            with pytest.raises(OnggiError, match="under way"), exclusive(other):
                pass
        with exclusive(ends.home / "other"):
            pass
    with exclusive(ends.local):
        pass
