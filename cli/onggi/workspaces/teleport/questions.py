"""Finds what a teleport has yet to ask about, given the user's options and earlier answers.

Each `about_…` method adds to the screen. Most give a function, which has the outcome after `put`.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from onggi.api.client import Client
from onggi.conversations.selection import SelectedAgent
from onggi.credentials import git_tokens, model_keys, user_secrets
from onggi.credentials.forwarding import Forwarding
from onggi.templates import guard
from onggi.templates.load import locate_template
from onggi.text import counted, printable
from onggi.transfer.push.survey import Survey, dirty_refusal
from onggi.ui.reporter import interactive, note
from onggi.workspaces.teleport import screen
from onggi.workspaces.teleport.plan import Clone, TeleportPlan
from onggi.workspaces.teleport.request import Consent, TeleportRequest
from onggi.workspaces.teleport.screen import Question

if TYPE_CHECKING:
    from onggi.templates.proposal import Proposal

_DIRTY = "uncommitted work"
_NAMES_SHOWN = 8
_PROPOSAL_TITLES = (
    "Give the workspace what the project's files need (`onggi init` saves this):",
    "On top of the project's own needs, follow its dev container:",
)
_ASK_AGAIN = "`onggi teleport --ask` asks again"


class Questions:
    def __init__(
        self, client: Client, request: TeleportRequest, agreed: Consent, plan: TeleportPlan
    ) -> None:
        self._client, self._request, self._agreed, self._plan = client, request, agreed, plan
        self._project = user_secrets.identify(request.source.directory, request.source.git_repo)
        self._answers = user_secrets.answers_for(client, self._project)
        self._secrets = user_secrets.user_wide(client)
        self._questions: list[Question] = []
        self._asides: list[str] = []
        self._lends_credentials = False
        if agreed.afresh:
            self._answers.forget()

    def put(self) -> None:
        if not self._questions:
            return
        if self._lends_credentials:
            self._asides.insert(0, "The sandbox's programs can use a credential, but not read it.")
        heading = f"To send {self._project.label} to {self._client.server_name}, Onggi would:"
        screen.put(heading, self._questions, self._asides)

    def about_uncommitted_work(self) -> None:
        tree = self._plan.files
        if not (isinstance(tree, Survey) and tree.dirty) or self._request.source.allow_dirty:
            return
        names = sorted(tree.dirty)
        changes = counted(len(names), "uncommitted change")
        if self._agreed.dirty or self._answers.get(_DIRTY):
            note(f"Sending {changes}.")
            return
        shown = ", ".join(name[:60] for name in names[:_NAMES_SHOWN])
        self._questions.append(
            Question(
                f"Send {changes}, and later ones. It cannot go without them.",
                [shown + ", …" * (len(names) > _NAMES_SHOWN)],
                partial(self._answers.remember, [_DIRTY]),
                dirty_refusal(tree),
            )
        )

    def about_template(self) -> Callable[[], "Proposal | None"]:
        source, plan = self._request.source, self._plan
        if plan.into or source.template:
            return lambda: None
        self._about_widening()
        may_propose = interactive() or self._agreed.proposal
        if not may_propose or isinstance(plan.files, Clone) or locate_template(source.directory):
            return lambda: None
        from onggi.templates.proposal import last_agreed, propose

        answers = self._answers
        if not (parts := propose(self._client, plan.root, source.directory, plan.held_back)):
            return lambda: None
        if self._agreed.proposal:
            lines = (f"  {printable(line)}" for each in parts for line in each.lines(answers))
            note("\n".join(["This project has no template, so its files' needs are used:", *lines]))
            return lambda: parts[-1]
        for title, each in zip(_PROPOSAL_TITLES, parts, strict=False):
            if each.answer(answers) is None:
                remember = partial(each.remember, answers)
                self._questions.append(Question(title, each.lines(answers), remember))

        def outcome() -> "Proposal | None":
            if agreed := list(itertools.takewhile(lambda each: each.answer(answers), parts)):
                return agreed[-1]
            earlier = last_agreed(plan.root, answers, parts[0].default)
            instead = "The one that you agreed to earlier" if earlier else "The server's default"
            note(f"You declined the proposed template. {instead} applies; {_ASK_AGAIN}.")
            return earlier

        return outcome

    def _about_widening(self) -> None:
        directory, policy = self._request.source.directory, guard.reach_of(self._plan.spec)
        if self._agreed.policy or not interactive():
            guard.confirm_widening(directory, policy, yes=self._agreed.policy)
        elif widening := guard.find_widening(directory, policy):
            title = (
                f"Use an egress policy that files from a sandbox widened. {widening.subject} now:"
            )
            self._questions.append(
                Question(title, widening.changes, lambda _: widening.accept(), guard.refusal())
            )

    def about_git_token(self, address: str | None) -> Callable[[], git_tokens.GitToken | None]:
        client, plan, yes = self._client, self._plan, self._agreed.git_token
        if not address:
            return lambda: None
        asking = interactive() and not yes
        if not (remote := asking and git_tokens.undecided(client, address, plan.into)):
            return partial(git_tokens.offer, client, address, plan.root, into=plan.into, yes=yes)
        forwarding = git_tokens.forwarding(client, remote.host)
        if self._answers.get(forwarding.subject) is False:
            note(f"Your git token for {remote.host} stays here; {_ASK_AGAIN}.")
            return lambda: None
        if token := git_tokens.find(remote, plan.root):
            place = "in the repository's address" if remote.embedded else "that git has stored"
            title = f"Forward the token for {remote.host} {place}, to fetch and push there."
            agreed = self._about_forwarding(forwarding, title)
            return lambda: token if agreed() else None
        # A private clone cannot do without a token. A tree that is sent needs one only to push.
        if isinstance(plan.files, Clone) or self._agreed.afresh:
            return partial(git_tokens.typed, client, remote.host)
        self._asides.append(
            f"Git has no token for {remote.host}, so the workspace cannot push. "
            "`onggi teleport --ask` takes one."
        )
        return lambda: None

    def about_secrets(self) -> Callable[[], user_secrets.AllowedSecrets]:
        client, project, secrets = self._client, self._project, self._secrets
        into, named, yes = self._plan.into, self._request.credentials.stored, self._agreed.secrets
        if interactive() and not yes:
            for secret in user_secrets.unanswered(client, project, secrets, into, named):
                title = f"Let it use your secret {secret.name} at {', '.join(secret.hosts)}."
                remember = partial(user_secrets.remember, client, project, secret)
                self._questions.append(Question(title, [], remember))
                self._lends_credentials = True
        return partial(user_secrets.choose, client, project, secrets, into, yes=yes, named=named)

    def about_model_key(self, agent: SelectedAgent | None) -> Callable[[], bool]:
        client, named, yes = self._client, self._request.credentials, self._agreed.model_key
        access = agent.access if agent else None
        if yes or not (access and interactive() and named.model_key) or named.model_key_variable:
            return lambda: yes
        # A secret of the key's name serves in its place, unless the user has withheld it.
        held = {*named.stored, *named.from_environment}
        held |= user_secrets.not_withheld(client, self._project, self._secrets)
        if not (host := model_keys.undecided(client, access, self._plan.into, held)):
            return lambda: False
        title = f"Forward your agent's key for {host}, from {access.source}."
        return self._about_forwarding(model_keys.forwarding(client, host), title)

    def _about_forwarding(self, forwarding: Forwarding, title: str) -> Callable[[], bool]:
        if (earlier := self._answers.get(forwarding.subject)) is not None:
            return lambda: earlier
        remember = partial(self._answers.remember, [forwarding.subject])
        question = Question(title, [], remember, remember_everywhere=forwarding.remember)
        self._questions.append(question)
        self._lends_credentials = True
        return lambda: question.agreed
