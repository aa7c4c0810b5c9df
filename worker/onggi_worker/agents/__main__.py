"""`python -m onggi_worker.agents` answers requests on its standard streams until they end.

ready   {agent, dependencies, program?}        {problem, version}
arrive  {agent, cwd, settings, bundle, ...}    {outcome, id, messages, kept, command}
list    {described, directories, root}         {conversations: [[agent, cwd, id], ...], stamps,
                                                folders: {cwd: its path in the project}, problem}
export  {agent, cwd, id}                       {bundle, messages, turns}

Any answer may be {error}.
"""

import contextlib
import signal
import sys
from typing import Any

from onggi_common.agents.interface import AgentError
from onggi_common.trees.wire import Wire
from onggi_worker.agents.export import export, list_conversations


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    # The first two load asyncio, for which a pull need not wait.
    match request["operation"]:
        case "ready":
            from onggi_worker.agents.install import ready

            return ready(request)
        case "arrive":
            from onggi_worker.agents.receive import arrive

            return arrive(request)
        case operation:
            return {"list": list_conversations, "export": export}[operation](request)


def main() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost link must not cut a write short
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer, limit=sys.maxsize)
    with contextlib.suppress(EOFError):
        while request := wire.read():
            try:
                wire.write(**_answer(request))
            except (AgentError, OSError) as error:
                wire.write(error=str(error))


if __name__ == "__main__":
    main()
