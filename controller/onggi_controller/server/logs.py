"""The controller's log: lines of text, or of JSON. It never holds a header, body or key."""

import contextlib
import logging
import os
from logging.handlers import RotatingFileHandler
from pathlib import Path

MAX_LOG_BYTES = 5 * 2**20


class _OwnFile(RotatingFileHandler):
    def doRollover(self) -> None:  # noqa: N802
        super().doRollover()
        assert self.stream
        for descriptor in (1, 2):  # so that a crash's output goes to the current file
            os.dup2(self.stream.fileno(), descriptor)


def _handler(own_file: Path) -> logging.Handler:
    """Rotates the log if it is the embedded controller's own file, since nothing else will."""
    with contextlib.suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(2), own_file.stat()):
            return _OwnFile(
                own_file, maxBytes=MAX_LOG_BYTES, backupCount=1, errors="backslashreplace"
            )
    return logging.StreamHandler()


def start_logging(log_format: str, state: Path) -> None:
    handler = _handler(state / "controller.log")
    if log_format == "json":
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger"}
        fields = "%(levelname)s %(name)s %(message)s"
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp="time"))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("onggi_controller").setLevel(logging.INFO)
