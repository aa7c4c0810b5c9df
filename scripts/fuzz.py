"""python -m scripts.fuzz [SECONDS [PROPERTY…]]: coverage-guided fuzzing of our own parsers.

Each property of tests/sidekick/properties.py gets SECONDS in a process of its own, since libFuzzer
never returns. An input that breaks one is saved in the current directory.
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["onggi_common", "onggi_schema", "onggi_sidekick"]):
    from tests.sidekick.properties import SEEDS


def survives(holds, seconds):
    print(f"== {holds.__name__}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[holds]):
            Path(corpus, str(number)).write_bytes(seed)
        if not (child := os.fork()):
            options = [f"-max_total_time={seconds}", "-timeout=5", "-verbosity=0"]
            options += ["-print_final_stats=1", f"-artifact_prefix={holds.__name__}-"]
            atheris.Setup([sys.argv[0], corpus, *options], holds)
            atheris.Fuzz()
        return os.waitpid(child, 0)[1] == 0


def main(seconds="9", *names):
    chosen = [holds for holds in SEEDS if not names or holds.__name__ in names]
    if broken := [holds.__name__ for holds in chosen if not survives(holds, int(seconds))]:
        sys.exit(f"Broken: {', '.join(broken)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
