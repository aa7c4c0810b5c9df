"""`python -m onggi_worker.agents` is the helper for agents and their conversations. Its calls:

ready   {agent, dependencies, program?}        {problem, version}
arrive  {agent, cwd, settings, bundle, ...}    {outcome, id, messages, kept, command}
list    {described, directories, root}         {conversations: [[agent, cwd, id], ...], stamps,
                                                folders: {cwd: its path in the project}, problem}
export  {agent, cwd, id}                       {bundle, messages, turns}

Any answer may be {error}.
"""

from onggi_common.agents.interface import AgentError
from onggi_common.helpers import Message, answer_calls, serve
from onggi_worker.agents.export import export, list_conversations


def _answer(request: Message) -> Message:
    # The first two import asyncio, which is slow, and a pull needs neither of them.
    match request["call"]:
        case "ready":
            from onggi_worker.agents.install import ready

            return ready(request)
        case "arrive":
            from onggi_worker.agents.receive import arrive

            return arrive(request)
        case name:
            return {"list": list_conversations, "export": export}[name](request)


if __name__ == "__main__":
    serve(lambda wire: answer_calls(wire, _answer, (AgentError,)))
