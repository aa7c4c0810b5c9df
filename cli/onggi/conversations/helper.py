"""Requests to `onggi_worker.agents` over SSH. Its answers are a stranger's."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

from onggi.connection.child import Child
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError
from onggi_common.agents.bundles import MAX_ENCODED_BYTES
from onggi_common.agents.interface import Adapter, Bundle
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_common.trees.git import TreeError
from onggi_common.trees.wire import Wire, nonsense

_PROGRAM = (SANDBOX_PYTHON, "-m", "onggi_worker.agents")
_MESSAGE_CHARACTERS = 4000

_T = TypeVar("_T")


class Reply:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def get(self, name: str, kind: type[_T]) -> _T:
        if not isinstance(value := self.fields.get(name), kind):
            raise senseless()
        return value

    def text(self, name: str) -> str:
        return self.get(name, str)[:_MESSAGE_CHARACTERS]


def senseless() -> OnggiError:
    return OnggiError(str(nonsense()))


def unpacked(adapter: Adapter, id: str, reply: Reply) -> Bundle | None:
    """The answer to an `export`."""
    if reply.fields.get("bundle") is None:
        return None
    bundle = Bundle.decode(reply.get("bundle", str).encode(errors="replace"))
    if (bundle.agent, bundle.id) != (adapter.name, id):
        raise senseless()
    here, there = adapter.count(bundle), reply.get("messages", int)
    if here != there:
        raise OnggiError(f"The workspace has {there} messages, but {here} arrived. Pull again.")
    return bundle


class Remote:
    def __init__(self, child: Child) -> None:
        assert child.process.stdin
        self._child = child
        self._wire = Wire(child.stdout, child.process.stdin, MAX_ENCODED_BYTES + 2**20)

    def ask(self, operation: str, **arguments: object) -> Reply:
        try:
            self._wire.write(operation=operation, **arguments)
            reply = Reply(self._wire.read())
        except TreeError:
            raise senseless() from None
        except (EOFError, BrokenPipeError):
            raise OnggiError(
                f"The link to the workspace broke; try again. {self._child.last_words()}".strip()
            ) from None
        if "error" in reply.fields:
            raise OnggiError(f"In the workspace: {reply.text('error')}")
        return reply


@contextlib.contextmanager
def connect(ssh: Ssh, patience: float | None = None) -> Iterator[Remote]:
    """With `patience`, the connection is cut after that many seconds."""
    with Child(ssh.command(_PROGRAM), ssh.env, patience=patience) as child:
        yield Remote(child)
