"""The API server, through the official client, which no other module imports.

Objects stay plain JSON: the client's models take a second to import. Its `Watch` retries a 410
from the same stale version, and its retries cover only reads, so both are done by us.
"""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Literal
from urllib.parse import urlsplit

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from onggi_controller.errors import SetupError
from onggi_controller.runtimes.kubernetes.manifests import Manifest

Kind = Literal["pods", "persistentvolumeclaims", "secrets", "events"]

_REQUEST_SECONDS = 10
_WATCH_SECONDS = 60


class ApiError(ConnectionError):
    """A request failed. `reason` is set only if the API server itself gave one."""

    def __init__(self, message: str, code: int = 0, reason: str = "") -> None:
        super().__init__(message)
        self.code, self.reason = code, reason


class Api:
    def __init__(self, configuration: Configuration, namespace: str) -> None:
        self._configuration = configuration
        self._client = ApiClient(configuration)
        self._client.user_agent = "onggi"
        self._namespace = namespace
        self._throttled_until = 0.0
        self.host = urlsplit(configuration.host).hostname or ""

    @classmethod
    async def connect(cls, namespace: str) -> "Api":
        configuration = Configuration()
        try:
            await _load_credentials(configuration)
        except config.ConfigException as error:
            raise SetupError(
                f"no Kubernetes cluster is set up ({error}); run in a pod, or set KUBECONFIG"
            ) from None
        return cls(configuration, namespace)

    async def close(self) -> None:
        await self._client.close()  # type: ignore[no-untyped-call]

    async def find(self, kind: Kind, name: str) -> Manifest | None:
        return await self._unless("NotFound", "GET", kind, name)

    async def search(self, kind: Kind, **query: str) -> Manifest:
        return await self._request("GET", kind, query=query)

    async def ensure(self, kind: Kind, manifest: Manifest) -> None:
        await self._unless("AlreadyExists", "POST", kind, body=manifest)

    async def patch(self, kind: Kind, name: str, changes: Manifest) -> None:
        await self._request("PATCH", kind, name, changes)

    async def delete(self, kind: Kind, name: str, uid: str | None = None) -> None:
        options = {"preconditions": {"uid": uid}} if uid else None
        await self._unless("NotFound", "DELETE", kind, name, options)

    async def watch(self, kind: Kind, **query: str) -> AsyncIterator[tuple[str, Manifest]]:
        """Yields changes for a minute.

        The server must then end it, which reveals a dead connection.
        """
        query |= {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        seconds = _WATCH_SECONDS + _REQUEST_SECONDS
        async with self._response("GET", kind, "", None, query, seconds) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise _from_status(event["object"])
                yield event["type"], event["object"]

    async def _unless(
        self, reason: str, method: str, kind: Kind, name: str = "", body: Manifest | None = None
    ) -> Manifest | None:
        try:
            return await self._request(method, kind, name, body)
        except ApiError as error:
            # This checks the reason, not the status: a load balancer's 404 says nothing about a
            # volume.
            if error.reason == reason:
                return None
            raise

    async def _request(
        self,
        method: str,
        kind: Kind,
        name: str = "",
        body: Manifest | None = None,
        query: dict[str, str] | None = None,
    ) -> Manifest:
        async with self._response(method, kind, name, body, query, _REQUEST_SECONDS) as response:
            answer: Manifest = await response.json()
            return answer

    @contextlib.asynccontextmanager
    async def _response(
        self,
        method: str,
        kind: Kind,
        name: str,
        body: Manifest | None,
        query: dict[str, str] | None,
        seconds: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        deadline = time.monotonic() + _REQUEST_SECONDS
        try:
            while self._throttled_until < deadline:
                await asyncio.sleep(max(0, self._throttled_until - time.monotonic()))
                request = await self._client.param_serialize(
                    method,
                    "/api/v1/namespaces/{namespace}/" + kind + ("/{name}" if name else ""),
                    path_params={"namespace": self._namespace, "name": name},
                    query_params=query,
                    header_params={"Accept": "application/json", "Content-Type": content_type},
                    body=body,
                    auth_settings=["BearerToken"],
                )
                sent = await self._client.call_api(*request, _request_timeout=seconds)
                async with sent.response as response:
                    if response.ok:
                        yield response
                        return
                    await self._handle_failure(response)
        except (aiohttp.ClientError, TimeoutError, json.JSONDecodeError) as error:
            cause = str(error) or "it timed out"
            raise ApiError(f"the Kubernetes API does not answer ({cause})") from None
        raise ApiError("the Kubernetes API is throttling requests")

    async def _handle_failure(self, response: aiohttp.ClientResponse) -> None:
        """Raise, unless the request is to be sent again."""
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            asked = response.headers.get("Retry-After", "")
            pause = min(max(int(asked), 1), _WATCH_SECONDS) if asked.isdecimal() else 1
            self._throttled_until = max(self._throttled_until, time.monotonic() + pause)
            return
        if response.status == HTTPStatus.UNAUTHORIZED:
            # The client renews a pod's token, but never one that came from a kubeconfig.
            await _load_credentials(self._configuration)
        if response.content_type == "application/json":
            match await response.json():
                case {"kind": "Status"} as status:
                    raise _from_status(status)
        raise ApiError(f"the Kubernetes API does not answer (HTTP {response.status})")


def _from_status(status: Manifest) -> ApiError:
    return ApiError(status.get("message", ""), status.get("code", 0), status.get("reason", ""))


async def _load_credentials(configuration: Configuration) -> None:
    kubeconfig = os.environ.get("KUBECONFIG") or None
    if "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig:
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    else:
        await config.load_kube_config(  # type: ignore[no-untyped-call]
            kubeconfig, client_configuration=configuration, persist_config=False
        )
