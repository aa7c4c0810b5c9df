"""Calls into a workspace. Whatever goes wrong there comes out as a refusal for the API."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from pydantic import ValidationError

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_controller.errors import ConflictError, NotFoundError, RefusedError, WorkspaceFaultError
from onggi_controller.runtimes.interface import Runtime, Service

CALL_SECONDS = 20.0
_MAX_MESSAGE_LENGTH = 4000
_REFUSALS = {"invalid": RefusedError, "missing": NotFoundError, "exists": ConflictError}


class UnansweredError(WorkspaceFaultError):
    """The service could not be reached, or went away, which may pass."""


def as_text(words: str) -> str:
    """A sandbox's words, as far as a database and a JSON reply can hold them."""
    return words[:_MAX_MESSAGE_LENGTH].replace("\0", "").encode(errors="replace").decode()


@contextlib.asynccontextmanager
async def talking_to(service: Service, seconds: float = CALL_SECONDS) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except CallError as error:
        raise _REFUSALS.get(error.code, WorkspaceFaultError)(as_text(str(error))) from None
    except ValidationError:
        raise WorkspaceFaultError(f"the workspace's {service} gave a malformed reply") from None
    except OSError as error:
        cause = f"within {seconds:g} s" if isinstance(error, TimeoutError) else f"({error})"
        raise UnansweredError(
            f"the workspace's {service} did not answer {cause}; try again"
        ) from None


async def call(
    runtime: Runtime,
    sandbox_id: str,
    service: Service,
    operation: str,
    arguments: Message,
    seconds: float = CALL_SECONDS,
) -> Message:
    async with talking_to(service, seconds):
        with contextlib.closing(await runtime.dial(sandbox_id, service)) as channel:
            return await channel.call(operation, arguments)
