"""The agent's part of a teleport: checks that it can run there, then sends its conversation."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from onggi.api.client import Client
from onggi.api.models import Session, Workspace
from onggi.api.run_models import RunAgent
from onggi.connection.helper import malformed_reply
from onggi.connection.ssh import Ssh
from onggi.conversations import ledger
from onggi.conversations.helper import AgentHelper, unpacked
from onggi.conversations.known_secrets import known_secrets
from onggi.conversations.masking import Masks
from onggi.conversations.selection import SelectedAgent
from onggi.credentials.model_keys import Model
from onggi.errors import OnggiError
from onggi.options import Option
from onggi.text import listing
from onggi.ui.reporter import note, warn
from onggi_common.agents.bundles import pack_files
from onggi_common.agents.interface import AgentError, Bundle

_MOST_NAMES = 20
_OUTCOMES = {
    "moved": "Moved the conversation: {count} messages at both ends.",
    "further": "The workspace's copy is further on, with {count} messages, so that one resumes.",
    "running": "{title} is already running there, with all {count} messages.",
    "diverged": "The conversation moved on at both ends. Yours resumes as {id}, with {count} "
    "messages; the workspace's is kept, and `onggi pull` brings it home.",
}


@dataclass(frozen=True)
class Launch:
    """What the session is to run. An empty command means that the running agent carries on."""

    command: Sequence[str]
    agent: str | None = None
    model_hosts: Sequence[str] = ()
    conversation: str | None = None  # its id in the workspace

    def for_run(self, selected: SelectedAgent | None) -> RunAgent:
        description = selected.description if selected and self.agent else None
        return RunAgent(self.agent, description, self.conversation, self.model_hosts)


@dataclass(frozen=True)
class AgentTransfer:
    """An agent on its way to a workspace, with the key that the user allowed for its model."""

    selected: SelectedAgent
    model: Model | None
    runnable: bool = True

    def checked(
        self, client: Client, workspace: Workspace, command: Sequence[str], *, new: bool
    ) -> Self:
        """Checks that the agent runs there, and installs it if a reused workspace lacks it.

        A failure stops the teleport only if the user asked for this agent.
        """
        agent, title = self.selected, self.selected.adapter.title
        with Ssh(client.access(workspace.id), transfer=True) as ssh, AgentHelper(ssh) as helper:
            reply = helper.ask("ready", agent=_agent(agent), dependencies=[])
            if reply.text("problem") and agent.dependencies and not new:
                note(f"Installing {title}…")
                reply = helper.ask("ready", agent=_agent(agent), dependencies=agent.dependencies)
        if not (problem := reply.text("problem")):
            ours = agent.dependencies[0].rpartition("@")[2] if agent.dependencies else "latest"
            if ours != "latest" and (theirs := reply.text("version")) and ours not in theirs:
                note(f"{title} is {ours} here, and {theirs} in the workspace.")
            return self
        if not agent.dependencies:
            advice = "Add it to the template's `dependencies`, and make a new workspace."
        elif new:
            problem = workspace.agent_problem or problem
            advice = "Mend that, and teleport into a new workspace."
        else:
            advice = (
                "Teleport into a new workspace, which installs it; or allow the hosts in "
                "`onggi egress log` with `onggi egress allow`, and try again."
            )
        if not command and (agent.options.agent or agent.options.starts_anew):
            raise OnggiError(f"{title} cannot run there, so nothing was sent: {problem}\n{advice}")
        warn(f"{title} cannot run there, so the teleport goes on without it: {problem}\n{advice}")
        return replace(self, runnable=False)

    def session_in(self, workspace: Workspace, cwd: str) -> Session | None:
        """Gives the newest session that runs this agent in `cwd`, unless a new one is wanted."""
        if self.selected.options.starts_anew:
            return None
        wanted = (True, self.selected.adapter.name, cwd)
        return next(
            (s for s in workspace.sessions[::-1] if (s.alive, s.agent, s.cwd) == wanted), None
        )

    def upload(
        self,
        client: Client,
        workspace_id: str,
        cwd: str,
        held_back: Sequence[str],
        command: Sequence[str],
        *,
        rejoin: bool = False,
    ) -> Launch:
        """With `rejoin`, no agent starts if a running one has the whole conversation."""
        hosts = []
        if self.model and (self.runnable or command):
            self.model.forward(client, workspace_id)
            hosts = [self.model.host]
        text = _note(self.selected, cwd, held_back, client.egress(workspace_id))
        with Ssh(client.access(workspace_id), transfer=True) as ssh, AgentHelper(ssh) as helper:
            try:
                launch = send_conversation(
                    helper,
                    self.selected,
                    workspace_id,
                    cwd,
                    text,
                    rejoin=rejoin,
                    held_back=held_back,
                )
            except OnggiError as error:
                if self.runnable:
                    raise
                warn(f"the conversation stayed here. {error}")
                launch = Launch(())
        if command or not self.runnable:
            return Launch(command, None, hosts)
        return replace(launch, model_hosts=hosts)


def send_conversation(
    helper: AgentHelper,
    agent: SelectedAgent,
    workspace_id: str,
    cwd: str,
    text: str,
    *,
    rejoin: bool,
    held_back: Sequence[str] = (),
) -> Launch:
    """The result's command starts the agent. It is empty if the agent is already running."""
    adapter, bundle = agent.adapter, agent.bundle
    if bundle:
        bundle = _masked(helper, agent, bundle, workspace_id, cwd, held_back)
        if bundle != agent.bundle:
            text += "\nSecrets in earlier messages read [withheld:…]; never write that to a file."
    reply = helper.ask(
        "arrive",
        agent=_agent(agent),
        cwd=cwd,
        settings=pack_files(agent.settings),
        bundle=bundle and bundle.encode().decode(),
        note=text,
        prompt=agent.options.prompt,
        yolo=agent.options.yolo,
        rejoin=rejoin,
    )
    command = reply.get("command", list)
    if not (command and all(isinstance(word, str) for word in command)):
        raise malformed_reply()
    if kept := [str(path) for path in reply.get("kept", list)]:
        warn(
            f"{adapter.title}'s settings changed at both ends. Yours apply, and the workspace's "
            f"are kept there as:\n{listing(kept)}"
        )
    if not bundle:
        ledger.record(workspace_id, ledger.ConversationKey(adapter.name, cwd, ""), 0, "")
        return Launch(command, adapter.name)
    outcome, id, count = reply.text("outcome"), reply.text("id"), reply.get("messages", int)
    if outcome not in _OUTCOMES:
        raise malformed_reply()
    if count < (ours := adapter.count(bundle)):
        raise OnggiError(
            f"Only {count} of the conversation's {ours} messages arrived. Your copy is untouched; "
            "try again, or start afresh with ",
            Option.SKIP_SESSION,
            ".",
        )
    first = ledger.ConversationKey(adapter.name, cwd, bundle.id)
    if id != bundle.id and first not in ledger.load(workspace_id):
        # With this row, a pull fetches the workspace's diverged copy too.
        ledger.record(workspace_id, first, 0, bundle.id)
    ledger.record(workspace_id, ledger.ConversationKey(adapter.name, cwd, id), count, bundle.id)
    note(_OUTCOMES[outcome].format(count=count, id=id, title=adapter.title))
    return Launch([] if outcome == "running" else command, adapter.name, conversation=id)


def _masked(
    helper: AgentHelper,
    agent: SelectedAgent,
    bundle: Bundle,
    workspace_id: str,
    cwd: str,
    held_back: Sequence[str],
) -> Bundle:
    masks = Masks(bundle, functools.partial(known_secrets, agent, held_back))
    earlier = [
        key.id
        for key, facts in ledger.load(workspace_id).items()
        if (key.agent, key.cwd, facts.origin) == (bundle.agent, cwd, bundle.id)
    ]
    if not (masks.found or earlier):
        return bundle
    id, theirs = earlier[-1] if earlier else bundle.id, None
    # If the workspace's copy cannot be read, the masks need not match it.
    with contextlib.suppress(AgentError, OnggiError):
        theirs = unpacked(
            agent.adapter, id, helper.ask("export", agent=_agent(agent), cwd=cwd, id=id)
        )
    if (masked := masks.applied(theirs)) != bundle:
        note("Secrets are masked in the copy of the conversation that travels; yours keeps them.")
    return masked


def _agent(agent: SelectedAgent) -> list[object]:
    return [agent.adapter.name, agent.description]


def _note(agent: SelectedAgent, cwd: str, held_back: Sequence[str], egress: dict[str, Any]) -> str:
    lines = [
        f"[Onggi] This conversation moved to a Linux sandbox. What was {agent.cwd} is now {cwd}. "
        "Running processes and ignored files, such as installed packages, did not move. "
        "This holds until the user pulls it home, where the old path applies again."
    ]
    if held_back:
        lines.append(f"These files may hold secrets, and stayed behind: {_some(held_back)}.")
    allowed, denied = (
        [rule["entry"] for rule in egress["rules"] if rule["effect"] == effect]
        for effect in ("allow", "deny")
    )
    if egress["denyByDefault"]:
        but = f", except for {_some(allowed)}" if allowed else ""
        lines.append(f"The network is closed{but}. The user can open a host: `onggi egress allow`.")
    else:
        lines.append("Public hosts can be reached.")
    if denied:
        lines.append(f"These hosts are denied: {_some(denied)}.")
    return "\n".join(lines)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more
