"""The limits on connections and bodies, made small, on a real listener with stand-in routes."""

import asyncio
import contextlib
import json

import pytest
import uvloop
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from onggi_controller.server import connection_limit
from onggi_controller.server.sockets import Listener, bind_path
from onggi_controller.web.middleware import body_limit
from onggi_controller.web.middleware.errors import answer_errors

KIB, MIB = 2**10, 2**20
PLAIN, UPLOAD, STREAM = "POST /plain", "POST /w/a/api/session/b", "PUT /v1/snapshots/a/content"
CHUNKED = "transfer-encoding: chunked"


class Client:
    def __init__(self, reader, writer):
        self.reader, self.write, self.close = reader, writer.write, writer.close

    def begin(self, route, *headers):
        self.write("\r\n".join([f"{route} HTTP/1.1", "host: a", *headers, "", ""]).encode())
        return self

    def chunk(self, size):
        self.write(b"%x\r\n%s\r\n" % (size, bytes(size)))
        return self

    async def reply(self):
        head = await self.reader.readuntil(b"\r\n\r\n")
        size = int(head.partition(b"content-length: ")[2].split()[0])
        return int(head.split()[1]), json.loads(await self.reader.readexactly(size))

    async def status(self):
        return (await self.reply())[0]

    async def closed(self):
        with contextlib.suppress(ConnectionError):
            await self.reader.read()


class Server:
    def __init__(self, path):
        self.path, self.held, self.clients = path, 0, []

    def run(self, scenario):
        app = FastAPI()
        app.add_route("/{path:path}", self._count, methods=["POST", "PUT"])
        answer_errors(app)
        app.add_middleware(body_limit.BodyLimit)

        async def serve():
            listener, bound = Listener(app), bind_path(self.path)
            bound.listen()
            serving = asyncio.create_task(listener.serve([bound]))
            try:
                await asyncio.wait_for(scenario(), 60)
            finally:
                for client in self.clients:
                    client.close()
                listener.should_exit = True
                await serving

        uvloop.run(serve())

    async def _count(self, request: Request):
        request.state.user_id, size = request.headers.get("user", ""), 0
        try:
            async for chunk in request.stream():
                size, self.held = size + len(chunk), self.held + len(chunk)
        finally:
            self.held -= size
        await asyncio.sleep(float(request.headers.get("think", 0)))
        return JSONResponse(size)

    async def connect(self):
        self.clients.append(Client(*await asyncio.open_unix_connection(self.path)))
        return self.clients[-1]

    async def send(self, route, size, *headers):
        return (
            await (await self.connect())
            .begin(route, CHUNKED, *headers)
            .chunk(size)
            .chunk(0)
            .reply()
        )

    async def holds(self, size):
        while self.held != size:  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path / "s")


def test_a_body_has_its_routes_limit_whether_declared_or_chunked(server, monkeypatch):
    monkeypatch.setattr(body_limit, "MAX_UPLOAD_BYTES", 2 * MIB)

    async def scenario():
        for route, limit in ((PLAIN, MIB), (UPLOAD, 2 * MIB), ("PUT /w/a/api/session/b", MIB)):
            assert await server.send(route, limit) == (200, limit)
            status, problem = await server.send(route, limit + 1)
            assert (status, f"{limit // MIB} MiB" in problem["message"]) == (413, True)
            unsent = (await server.connect()).begin(route, f"content-length: {limit + 1}")
            assert await unsent.status() == 413
        assert await server.send(STREAM, 3 * MIB) == (200, 3 * MIB)

    server.run(scenario)


def test_a_silent_or_trickling_body_is_ended(server, monkeypatch):
    monkeypatch.setattr(body_limit, "PATIENCE_SECONDS", 0.2)

    async def scenario():
        assert await (await server.connect()).begin(STREAM, CHUNKED).status() == 408
        client = (await server.connect()).begin(PLAIN, CHUNKED)
        status = asyncio.create_task(client.status())
        while not status.done():
            client.chunk(1)
            await asyncio.sleep(0.02)
        assert status.result() == 408

    server.run(scenario)


def test_unfinished_bodies_share_bounded_memory_and_stop_no_small_request(server, monkeypatch):
    monkeypatch.setattr(body_limit, "HELD_BYTES", MIB - body_limit.FREE_BYTES)

    async def scenario():
        hog = (await server.connect()).begin(PLAIN, CHUNKED).chunk(MIB)
        await server.holds(MIB)
        assert (await server.send(PLAIN, 65 * KIB))[0] == 503
        assert (await server.send(PLAIN, 64 * KIB))[0] == 200
        hog.close()
        await server.holds(0)
        assert (await server.send(PLAIN, MIB))[0] == 200

    server.run(scenario)


def test_one_users_uploads_leave_room_on_disk_for_another(server, monkeypatch):
    monkeypatch.setattr(body_limit, "SPOOLED_BYTES", 2 * MIB)
    monkeypatch.setattr(body_limit, "SPOOLED_BYTES_A_USER", MIB)

    async def scenario():
        for count, user in enumerate("ab", 1):
            (await server.connect()).begin(UPLOAD, CHUNKED, f"user: {user}").chunk(MIB)
            await server.holds(count * MIB)
            assert (await server.send(UPLOAD, MIB, f"user: {user}"))[0] == 503
        assert (await server.send(UPLOAD, MIB, "user: c"))[0] == 503

    server.run(scenario)


def test_a_head_and_a_trailer_have_a_size(server):
    async def scenario():
        client = await server.connect()
        for _ in range(3):  # each request counts anew
            assert await client.begin(PLAIN, "x: " + "a" * 63 * KIB).status() == 200
        assert await client.begin(PLAIN, "x: " + "a" * 64 * KIB).status() == 431
        client = (await server.connect()).begin(PLAIN, CHUNKED).chunk(1)
        client.write(b"0\r\nx: " + b"a" * 128 * KIB)
        await client.closed()

    server.run(scenario)


def test_a_head_has_a_deadline_that_does_not_cut_a_slow_answer(server, monkeypatch):
    monkeypatch.setattr(connection_limit, "HEAD_SECONDS", 1)

    async def scenario():
        patient = (await server.connect()).begin(PLAIN, "think: 1.2")
        silent, halting = await server.connect(), await server.connect()
        halting.write(b"POST /plain HT")
        await asyncio.gather(silent.closed(), halting.closed())
        assert await patient.status() == 200

    server.run(scenario)


def test_idle_connections_make_way_for_a_new_one(server, monkeypatch):
    monkeypatch.setattr(connection_limit, "MAX_AWAITED", 5)

    async def scenario():
        idle = [await server.connect() for _ in range(20)]
        await asyncio.gather(*(each.closed() for each in idle[:15]))
        assert await server.send(PLAIN, 1) == (200, 1)

    server.run(scenario)
