"""The client of `onggi_worker.agents`. Its replies are untrusted, so each field is checked."""

from typing import Any, TypeVar

from onggi.connection.helper import Helper, malformed_reply
from onggi.errors import OnggiError
from onggi_common.agents.bundles import MAX_ENCODED_BYTES
from onggi_common.agents.interface import Adapter, Bundle

_MESSAGE_CHARACTERS = 4000

_T = TypeVar("_T")


class AgentReply:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def get(self, name: str, kind: type[_T]) -> _T:
        if not isinstance(value := self.fields.get(name), kind):
            raise malformed_reply()
        return value

    def text(self, name: str) -> str:
        return self.get(name, str)[:_MESSAGE_CHARACTERS]


def unpacked(adapter: Adapter, id: str, reply: AgentReply) -> Bundle | None:
    """Checks the reply to an `export`, and gives its conversation if it has one."""
    if reply.fields.get("bundle") is None:
        return None
    bundle = Bundle.decode(reply.get("bundle", str).encode(errors="replace"))
    if (bundle.agent, bundle.id) != (adapter.name, id):
        raise malformed_reply()
    here, there = adapter.count(bundle), reply.get("messages", int)
    if here != there:
        raise OnggiError(f"The workspace has {there} messages, but {here} arrived. Pull again.")
    return bundle


class AgentHelper(Helper):
    module = "onggi_worker.agents"
    most_reply_bytes = MAX_ENCODED_BYTES + 2**20

    def ask(self, name: str, /, **arguments: object) -> AgentReply:
        return AgentReply(self.call(name, **arguments))
