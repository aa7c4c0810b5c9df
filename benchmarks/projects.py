"""Seeded git repositories that look like source: about 10 kB a file, with a packed history.

They are slow to make, so they are kept in the user's cache, under a digest of this file.
"""

import hashlib
import random
import shutil
import subprocess
from pathlib import Path

_CACHE = Path.home() / ".cache/onggi/bench"
_COMMITS, _EDITS_A_FILE = 500, 0.3
_STATEMENTS = (
    "    {} = self.{}({}, {})\n",
    "    if {} is None:\n        raise ValueError('no {} for the {}')\n",
    "    for {} in {}:\n        {}.append({})\n",
    "    # The {} is kept until the {} has a {}.\n",
    "    {}[{}] = {}.get({}, 0) + 1\n",
    "    return {}({})\n\n\ndef {}(self, {}, {}=None):\n",
    "    with {}({}) as {}:\n        {}.write({})\n",
    "    logger.debug('{} %s', {})\n",
)


def project(files):
    """A clean checkout, which is not to be changed."""
    digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    place = _CACHE / f"{digest}-{files}" / "project"
    if not place.exists():
        draft = place.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for arguments in ("init -q -b main", "fast-import --quiet", "reset -q --hard"):
            command = ["git", "-C", draft, *arguments.split()]
            with subprocess.Popen(command, stdin=subprocess.PIPE) as git:
                if "fast-import" in command:
                    git.stdin.writelines(map(str.encode, _history(files)))
            assert git.returncode == 0
        draft.rename(place)
    # Git reads again each file that is as young as the index, until something refreshes that.
    subprocess.run(["git", "-C", place, "status", "--short"], check=True)
    return place


def _history(files):
    """For fast-import. A file's versions come together, newest first, and so become deltas."""
    rng = random.Random(files)
    syllables = [a + b + c for a in "bcdfglmnprstv" for b in "aeiou" for c in ("", "n", "r", "t")]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(5000)]
    commits, mark = [[] for _ in range(_COMMITS)], 0
    for number in range(files):
        path = f"package{number // 500}/part{number // 15}/{rng.choice(words)}_{number}.py"
        lines = _source(rng, words)
        edited = rng.sample(range(1, _COMMITS), 2) if rng.random() < _EDITS_A_FILE / 2 else []
        for commit in sorted([0, *edited], reverse=True):
            mark += 1
            text = "".join(lines)
            yield f"blob\nmark :{mark}\ndata {len(text)}\n{text}\n"
            commits[commit].append(f"M 644 :{mark} {path}\n")
            lines[rng.randrange(len(lines))] = f"    pass  # {mark}\n"
    for number, changes in enumerate(commits):
        who = f"Test <test@example.test> {1_700_000_000 + number * 3600} +0000"
        yield f"commit refs/heads/main\ncommitter {who}\ndata 4\nEdit\n{''.join(changes)}\n"


def _source(rng, words):
    names = ["_".join(rng.choices(words, k=rng.randint(1, 2))) for _ in range(40)]
    count = int(rng.lognormvariate(4.45, 1)) + 1
    return [each.format(*rng.choices(names, k=5)) for each in rng.choices(_STATEMENTS, k=count)]
