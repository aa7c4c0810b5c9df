"""JSON-RPC as ACP frames it: one object on each line."""

import json
from typing import Any, NoReturn

from onggi.errors import OnggiError

Json = dict[str, Any]

MAX_LINE_BYTES = 32 * 2**20
PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR, NOT_FOUND = -32602, -32603, -32002


class RpcError(OnggiError):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data

    def to_json(self) -> Json:
        data = {} if self.data is None else {"data": self.data}
        return {"code": self.code, "message": str(self), **data}


def encode(message: Json) -> bytes:
    text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
    # `backslashreplace` writes a lone surrogate just as JSON escapes it.
    return text.encode(errors="backslashreplace") + b"\n"


def decode(line: bytes | str) -> Json:
    if len(line) > MAX_LINE_BYTES:
        raise RpcError(INVALID_REQUEST, "the message is over 32 MiB; attach less")
    try:
        message = json.loads(line, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"the line is not JSON: {error}") from None
    if not (
        isinstance(message, dict)
        and isinstance(message.get("id"), str | int | None)
        and isinstance(message.get("method", ""), str)
        and ("id" in message or "method" in message)
    ):
        raise RpcError(INVALID_REQUEST, "the line is not a JSON-RPC message")
    return message


def result_of(response: Json) -> Json:
    match response:
        case {"error": {"code": int(code), "message": str(text)} as error}:
            raise RpcError(code, text, error.get("data"))
        case {"result": dict() | None as result}:
            return result or {}
    raise RpcError(INTERNAL_ERROR, "the agent's answer is neither a result nor an error")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"it holds {constant}")
