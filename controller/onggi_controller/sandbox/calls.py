"""Calls into a sandbox. Every failure there is raised as a `RefusedError` for the API."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from pydantic import ValidationError

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_controller.errors import ConflictError, NotFoundError, RefusedError, WorkspaceFaultError
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.store.text import as_text

CALL_SECONDS = 20.0


class UnansweredError(WorkspaceFaultError):
    """The service could not be reached, or went away. This may be temporary."""


class UnsupportedError(WorkspaceFaultError):
    """The service said that it does not know this call, because another version started it."""


_REFUSALS = {
    "invalid": RefusedError,
    "missing": NotFoundError,
    "exists": ConflictError,
    "unsupported": UnsupportedError,
}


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
