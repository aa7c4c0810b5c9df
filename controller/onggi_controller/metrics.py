"""Prometheus metrics. No label holds anything that a user chose."""

import time
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onggi_controller.errors import SetupError

START_SECONDS = Histogram(
    "onggi_workspace_start_seconds",
    "From a create, wake or loss until the workspace is ready.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300),
)
FAILED_PASSES = Counter("onggi_failed_passes", "Reconciler passes that raised, and are retried.")
_REQUEST_SECONDS = Histogram("onggi_request_seconds", "HTTP requests.", ["route", "status"])
_OPEN_SOCKETS = Gauge("onggi_open_sockets", "Open terminal and SSH sockets.")


class RequestMetrics:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            with _OPEN_SOCKETS.track_inprogress():
                await self._app(scope, receive, send)
            return
        began, status = time.monotonic(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            route = getattr(scope.get("endpoint"), "__name__", "unknown")
            _REQUEST_SECONDS.labels(route, status).observe(time.monotonic() - began)


class _Census(Collector):
    def __init__(self, count: Callable[[], Mapping[str, int]]) -> None:
        self._count = count

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "onggi_workspaces", "In the store, by status.", labels=["status"]
        )
        for status, number in self._count().items():
            family.add_metric([status], number)
        yield family


def publish(host: str, port: int, count: Callable[[], Mapping[str, int]]) -> None:
    """Serves the metrics on their own port, so that an Ingress for the API does not expose them."""
    try:
        start_http_server(port, host)
    except OSError as error:
        raise SetupError(
            f"cannot serve metrics on {host} port {port} ({error.strerror}); "
            "choose another with ONGGI_METRICS_PORT"
        ) from None
    REGISTRY.register(_Census(count))
