"""The steps of a teleport, in order. All checks and questions come before a workspace is made."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from onggi.api.client import Client
from onggi.errors import StartError
from onggi.ui.reporter import interactive
from onggi.workspaces import lookup
from onggi.workspaces.teleport.consent import collect_consent
from onggi.workspaces.teleport.delivery import Delivery, deliver
from onggi.workspaces.teleport.plan import locked, make_plan
from onggi.workspaces.teleport.request import TeleportRequest

_OTHER_WAYS = (
    "\nThat came from the proposed template. `onggi teleport --ask` lets you decline it, "
    "and `onggi init` writes it for you to change."
)


@contextlib.contextmanager
def teleport(client: Client, request: TeleportRequest) -> Iterator[Delivery]:
    """Makes or reuses a workspace and fills it. The caller starts its work there, in the block.

    If the block raises, a workspace that was made here is deleted, unless something has run in it.
    The tree stays locked against other transfers until the block ends or calls `unlock_tree`.
    """
    source = request.source
    with contextlib.ExitStack() as lock:
        lock.enter_context(locked(source))
        plan = make_plan(source, will_ask=bool(request.consent) and interactive())
        agent = request.select_agent()
        if source.workspace is None:
            plan = plan.aimed_at(request.reuse(plan.root, plan.differs_from))
        else:
            plan = plan.aimed_at(lookup.find(client, source.workspace))
        plan = collect_consent(client, request, plan, agent)
        try:
            with deliver(client, request, plan) as delivery:
                yield replace(delivery, unlock_tree=lock.close)
        except StartError as error:
            # The yes is remembered, so the same command would only fail again.
            if plan.proposed:
                raise StartError(*error.parts, _OTHER_WAYS) from error
            raise
