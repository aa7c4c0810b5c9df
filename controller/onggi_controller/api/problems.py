"""Every error leaves as `{"message", "fieldViolations"}`."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from onggi_controller.errors import RefusedError
from onggi_schema.api.base import FieldViolation, Problem


def problem(status: int, message: str, violations: Sequence[FieldViolation] = ()) -> JSONResponse:
    body = Problem(message=message, field_violations=list(violations))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(body.model_dump(by_alias=True), status, headers)


def _violation(error: dict[str, Any]) -> FieldViolation:
    field = ".".join(str(part) for part in error["loc"] if part != "body")
    description = error["msg"].removeprefix("Value error, ")
    return FieldViolation(field=field or "body", description=description)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(RefusedError)
    async def refused(_: HTTPConnection, error: RefusedError) -> JSONResponse:
        return problem(error.status, str(error))

    @app.exception_handler(HTTPException)
    async def unroutable(_: HTTPConnection, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: HTTPConnection, error: RequestValidationError) -> JSONResponse:
        violations = [_violation(each) for each in error.errors()[:100]]
        message = "; ".join(f"{each.field}: {each.description}" for each in violations)
        return problem(400, message, violations)

    @app.exception_handler(Exception)
    async def broken(_: HTTPConnection, _error: Exception) -> JSONResponse:
        return problem(500, "the controller failed; its log says why")
