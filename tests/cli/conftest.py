import pytest

from onggi.ui import reporter
from onggi.ui.stderr_reporter import StderrReporter


@pytest.fixture(autouse=True)
def reporting_as_the_cli_does(monkeypatch):
    monkeypatch.setattr(reporter, "_default", StderrReporter())
