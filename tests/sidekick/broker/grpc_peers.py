"""gRPC's own server and client, as programs: its threads would not follow a test into a network.

grpc_peers.py serve ADDRESS KEY CERTIFICATE
grpc_peers.py call ADDRESS NAME AUTHORITY LOGIN
"""

import json
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def serve(address, key, certificate):
    def login_of(context):
        return dict(context.invocation_metadata())["authorization"]

    def who(_request, context):
        context.set_trailing_metadata([("login-bin", login := login_of(context).encode())])
        return login + b" " + login.hex().encode()

    def fail(_request, context):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad {login_of(context)}")

    methods = {
        "Who": grpc.unary_unary_rpc_method_handler(who),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Talk": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
    }
    handler = grpc.method_handlers_generic_handler("t", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    pair = Path(key).read_bytes(), Path(certificate).read_bytes()
    server.add_secure_port(f"{address}:443", grpc.ssl_server_credentials([pair]))
    server.start()
    print("up", flush=True)
    sys.stdin.read()
    server.stop(None)


def call(address, name, authority, login):
    options = [("grpc.ssl_target_name_override", name), ("grpc.enable_http_proxy", 0)]
    credentials = grpc.ssl_channel_credentials(authority.encode())
    metadata, seen = [("authorization", login)], {}
    with grpc.secure_channel(f"ipv4:{address}:443", credentials, options) as channel:
        try:
            channel.unary_unary("/t/Fail")(b"", metadata=metadata)
        except grpc.RpcError as error:
            seen["error"] = [error.code().name, error.details()]
        if seen["error"][0] == "UNAUTHENTICATED":
            who, requests = channel.unary_unary("/t/Who"), queue.SimpleQueue()
            replies = channel.stream_stream("/t/Talk")(iter(requests.get, None), metadata=metadata)
            calls = [who.future(b"", metadata=metadata) for _ in range(200)]
            seen["who"] = sorted({each.result().decode() for each in calls})
            seen["trailer"] = dict(calls[0].trailing_metadata())["login-bin"].decode()
            seen["talk"] = []
            for each in (b"ends in sk-", b"", bytes(range(256)) * 8192):
                requests.put(each)  # The next is sent only once this has come back.
                seen["talk"].append(next(replies) == each)
            requests.put(None)
            seen["end"] = replies.code().name
    print(json.dumps(seen))


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
