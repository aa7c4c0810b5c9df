"""Stands in front of the real API server, and fails as one does."""

import asyncio
import contextlib
import json
import ssl
import time

import aiohttp
from aiohttp import web

# How a watch from too old a version ends. A young server has forgotten none, so cannot be made to.
EXPIRED = {
    "type": "ERROR",
    "object": {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": "too old resource version: 1 (42)",
        "reason": "Expired",
        "code": 410,
    },
}


class FaultyApi:
    def __init__(self, cluster, directory):
        config = json.loads(cluster.kubectl("config", "view", "--minify", "--output=json"))
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._upstream = server["server"]
        self._tls = ssl.create_default_context(cafile=server["certificate-authority"])
        self._tls.load_cert_chain(user["client-certificate"], user["client-key"])
        self._port = 0
        self._streams = set()
        self.kubeconfig = directory / "kubeconfig"
        self.requests = []  # when each came
        self.answers = []  # given to the next requests, in the server's place
        self.drops_events = False
        self.expires_watch = False
        self.expired = 0

    async def start(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self._tls))
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._port = self._runner.addresses[0][1]
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self._port}"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    async def stop(self):
        await self._runner.cleanup()
        await self._session.close()

    @property
    def is_watched(self):
        return bool(self._streams)

    def end_watches(self):
        for stream in self._streams:
            stream.cancel()

    async def _handle(self, request):
        self.requests.append(time.monotonic())
        if self.answers:
            return self.answers.pop(0)
        query = dict(request.query)
        if "watch" in query and self.expires_watch:
            self.expires_watch, self.expired = False, self.expired + 1
            return web.Response(text=json.dumps(EXPIRED) + "\n", content_type="application/json")
        async with self._session.request(
            request.method,
            self._upstream + request.path,
            params=query,
            data=await request.read(),
            headers={"Content-Type": request.content_type},
        ) as upstream:
            head = {"status": upstream.status, "headers": {"Content-Type": upstream.content_type}}
            if "watch" not in query:
                return web.Response(body=await upstream.read(), **head)
            response = web.StreamResponse(**head)
            await response.prepare(request)
            self._streams.add(stream := asyncio.create_task(self._relay(upstream, response)))
            stream.add_done_callback(self._streams.discard)
            await asyncio.wait([stream])
            return response

    async def _relay(self, upstream, response):
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async for line in upstream.content:
                if not self.drops_events:
                    await response.write(line)
