"""Turns every error into a JSON reply with `message` and `fieldViolations`."""

import errno
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from onggi_controller import disk_reserve
from onggi_controller.errors import RefusedError, TooManyError
from onggi_schema.api.base import FieldViolation, Problem


def problem(status: int, message: str, violations: Sequence[FieldViolation] = ()) -> JSONResponse:
    body = Problem(message=_encodable(message), field_violations=list(violations))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(body.model_dump(by_alias=True), status, headers)


def _encodable(text: str) -> str:
    """Replaces lone surrogates, which JSON in a request can hold and a refusal may quote."""
    return text.encode(errors="replace").decode()


def _violation(error: dict[str, Any]) -> FieldViolation:
    field = ".".join(str(part) for part in error["loc"] if part != "body")
    description = error["msg"].removeprefix("Value error, ")
    return FieldViolation(field=_encodable(field) or "body", description=_encodable(description))


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(RefusedError)
    async def refused(_: HTTPConnection, error: RefusedError) -> JSONResponse:
        return problem(error.status, str(error))

    @app.exception_handler(TooManyError)
    async def too_many(_: HTTPConnection, error: TooManyError) -> JSONResponse:
        response = problem(error.status, str(error))
        if error.retry_seconds:
            response.headers["Retry-After"] = str(error.retry_seconds)
        return response

    @app.exception_handler(ClientDisconnect)
    async def cut_short(_: HTTPConnection, _error: ClientDisconnect) -> JSONResponse:
        return problem(400, "the request was cut short")

    @app.exception_handler(HTTPException)
    async def unroutable(_: HTTPConnection, error: HTTPException) -> JSONResponse:
        if isinstance(error.__cause__, RecursionError):
            return problem(400, "the body's JSON is nested too deeply")
        return problem(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: HTTPConnection, error: RequestValidationError) -> JSONResponse:
        violations = [_violation(each) for each in error.errors()[:100]]
        message = "; ".join(f"{each.field}: {each.description}" for each in violations)
        return problem(400, message, violations)

    @app.exception_handler(Exception)
    async def broken(_: HTTPConnection, error: Exception) -> JSONResponse:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            response = problem(503, disk_reserve.FULL)
        else:
            response = problem(500, "the controller failed; its log says why")
        # uvicorn closes the connection after any uncaught error, so tell the client.
        response.headers["Connection"] = "close"
        return response
