"""Names the programs that stopping the workspace would end, so that the next wake can say so."""

import itertools
import os
from collections.abc import Iterator, Mapping

from onggi_worker.activity.jobs import Jobs
from onggi_worker.activity.processes import KEEPER, SHELLS, Process
from onggi_worker.system import proc


def programs_lost_on_stop(
    processes: Mapping[int, Process], ours: Mapping[int, str], jobs: Jobs
) -> Iterator[str]:
    """Yields each program that would not come back.

    Programs that read input are left out: a shell or an agent is restarted, and any other is named
    in its own tab.
    """

    def is_awaited(each: Process) -> bool:
        """Whether it is a transfer, an `exec` or a run, whose caller learns when it ends."""
        return each.parent in ours and each.parent != KEEPER and not each.terminal

    def counts(each: Process) -> bool:
        if each.pid in ours or each.state in "ZX" or jobs.reads_input(each):
            return False
        return each.name not in SHELLS or bool(_script(each))

    def is_part(each: Process) -> bool:
        while (parent := processes.get(each.parent)) and parent.session == each.session:
            if counts(each := parent) or is_awaited(each):
                return True
        return False

    for each in processes.values():
        if not is_awaited(each) and counts(each) and not is_part(each):
            yield f"{each.name} {_script(each)}".rstrip()


def _script(process: Process) -> str:
    """Returns the script or module that it runs. Other arguments may be keys, so we omit them."""
    for before, word in itertools.pairwise(proc.strings_of(process.pid, "cmdline")):
        if not word.startswith("-"):
            is_file = os.path.isfile(os.path.join(f"/proc/{process.pid}/cwd", word))
            is_module = before == "-m" and process.name.startswith("python")
            name = os.path.basename(word) if is_file or is_module else ""
            return "" if name.startswith(process.name) else name
    return ""
