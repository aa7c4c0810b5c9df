"""`python -m onggi_worker.agents` answers requests on its standard streams until they end.

ready   {agent, dependencies, program?}        {problem, version}
arrive  {agent, cwd, settings, bundle, ...}    {outcome, id, messages, kept, command}
list    {described, directories}               {conversations: [[agent, cwd, id], ...], problem}
export  {agent, cwd, id}                       {bundle, messages, turns}

Any answer may be {error}.
"""

import contextlib
import signal
import sys

from onggi_common.agents.interface import AgentError
from onggi_common.trees.wire import Wire
from onggi_worker.agents.arriving import arrive
from onggi_worker.agents.leaving import export, list_conversations
from onggi_worker.agents.readying import ready

_OPERATIONS = {"ready": ready, "arrive": arrive, "list": list_conversations, "export": export}


def main() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost link must not cut a write short
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer, limit=sys.maxsize)
    with contextlib.suppress(EOFError):
        while request := wire.read():
            try:
                wire.write(**_OPERATIONS[request["operation"]](request))
            except (AgentError, OSError) as error:
                wire.write(error=str(error))


if __name__ == "__main__":
    main()
